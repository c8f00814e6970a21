# Nishio et al., Cancers 2023, 15(5):1535. Lines marked "ours" settle what the paper leaves open.
description: Label distribution learning on a mosaic of the 64 darkest tiles (EfficientNet-B3, D = 18).

tiling:
  layout: sheet
  mpp: 2.0
  level_tolerance: 0.12  # PANDA's middle level, 1.8 to 2.0 µm/px, is used as it is
  tile_px: 192
  sheet_side: 8
shifts: [0, 0.5]
coarsest_mpp: 2.5
preprocessing: {invert: true}

encoder:
  name: efficientnet_b3  # b0 to b5
  pooling: gem  # ours
slide_head:
  kind: ldl
  bins: 18  # D
  sigma: 2
  hidden: [512, 100]
primary_weight: 0.2

augmentation:  # the sizes are ours
  flips: true
  shift: 0.0625
  zoom: 0.1
  rotation: 15
  brightness: 0.2
  contrast: 0.2
  cutout: 0.5

stages:
  slides:
    learn: slides
    epochs: 30
    batch: 6
    accumulate: 2
    gradient_checkpointing: true  # ours: the same gradients, within a 16 GB GPU
    optimiser: adam
    learning_rate: 3.0e-4  # reached from 3e-5 over the first epoch
