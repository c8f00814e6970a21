# The model that ships with napari-panda. docs/models.md has the command that trains it.
extends: default
description: A small LDL ensemble with a Gleason pattern head, which grades from its own pattern map.

tiling:  # cells of 125 µm, each seen with 31 µm of its surroundings
  mpp: 1.95
  tile_px: 96
  margin_px: 16
balance_stain: true

encoder:
  name: efficientnet_b0
  stage: 3
  pooling: average
slide_head:
  hidden: [128, 64]
  dropout: 0
  reads: [patterns]  # a hundred slides are too few to learn from features

stages:
  tiles: {epochs: 10, draws: 8192, learning_rate: 2.0e-3}
  slides: null
  head: null
  guessed:  # the whole biopsies join in, with tile labels guessed from their scores
    learn: tiles
    self_label: true
    epochs: 2
    draws: 8192
    batch: 64
    learning_rate: 1.0e-3
    weight_decay: 0.05
  grade:  # on the other members' patterns, so that it learns how often a map is wrong
    learn: slides
    frozen: true
    out_of_fold: true
    views: 2
    composed: 0.75
    epochs: 6
    draws: 4096
    batch: 32
    learning_rate: 3.0e-3
    weight_decay: 0.05

folds: {count: 4}
flips: 1
half_weights: true
card:
  name: bundled
