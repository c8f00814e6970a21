description: An LDL ensemble over a bag of all tissue tiles, with a Gleason pattern head, made to hold up across labs.

tiling:
  layout: bag
  mpp: 1.0
  tile_px: 128
coarsest_mpp: 2.2

encoder:
  name: efficientnet_b0  # any timm name, or hf-hub:owner/name
pattern_head:
  classes: [0, 3, 4, 5]
slide_head:
  kind: ldl
  bins: 30
  sigma: 2
  hidden: [512, 100]
  norm: layer
  dropout: 0.1
  reads: [features, patterns]
primary_weight: 0.2
pattern_weight: 1.0
label_smoothing: 0.05
class_weights: [2, 1, 1.2, 0.6]  # benign, 3, 4, 5

balance: 0.75
augmentation:
  flips: true
  shift: 0.1
  zoom: 0.2
  rotation: 45
  stain: 0.5
  brightness: 0.15
  contrast: 0.3
  saturation: 0.4
  hue: 0.06
  gamma: 0.4
  blur: 0.15
  sharpen: 0.35
  resolution: 0.25
  compression: 0.3

stages:
  tiles:  # skipped where no tile has a cancer label
    learn: tiles
    epochs: 10
    batch: 64
    learning_rate: 1.0e-3
    weight_decay: 0.05
  slides:
    learn: slides
    epochs: 10
    batch: 4
    learning_rate: 2.0e-4
    weight_decay: 0.05
  head:
    learn: slides
    frozen: true
    views: 2
    composed: 0.5
    epochs: 10
    draws: 4096
    batch: 32
    learning_rate: 1.0e-3
    weight_decay: 0.05

flips: 2
