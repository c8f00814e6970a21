extends: default
description: A small LDL ensemble with a Gleason pattern head, which grades from its own pattern map.

tiling:
  mpp: 1.5
  tile_px: 96
shifts: [0, 0.5]

encoder:
  name: resnet18
  stage: 3
  pooling: average
slide_head:
  hidden: [128, 64]
  dropout: 0
  reads: [patterns]

stages:
  tiles: {epochs: 6, draws: 8192}
  slides: null
  head: {out_of_fold: true, composed: 0.75, epochs: 4, learning_rate: 3.0e-3}

folds: {count: 3}
flips: 1
half_weights: true
precision: bf16-mixed
card:
  name: bundled
