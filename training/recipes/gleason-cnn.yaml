description: A small CNN that classes tumour tiles as Gleason pattern 3, 4 or 5. It knows no benign class.

tiling:
  mpp: 0.5
  tile_px: 256
coarsest_mpp: 1.1

encoder:
  name: gleason_cnn
  pretrained: false
pattern_head:
  classes: [3, 4, 5]

augmentation:  # the sizes are ours
  rotation: 180
  brightness: 0.2
  zoom: 0.2

stages:
  tiles:
    learn: tiles
    epochs: 50  # ours, as are the batch and the rate
    batch: 32
    optimiser: rmsprop
    learning_rate: 1.0e-4
    schedule: constant

folds:  # 80/10/10 by slide, rotated three times
  count: 10
  members: 3
  separate_validation: true
