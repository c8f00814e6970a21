# The model that ships with napari-panda. docs/models.md has the command that trains it.
extends: default
description: A small LDL ensemble with a Gleason pattern head, which grades from its own pattern map.

tiling:  # cells of 125 µm, each seen with 31 µm of its surroundings
  mpp: 1.95
  tile_px: 96
  margin_px: 16
balance_stain: true

encoder:
  name: convnext_atto
  stage: 2
  arguments: {drop_path_rate: 0.1}
  pooling: average
slide_head:
  hidden: [128, 64]
  dropout: 0
  reads: [patterns]  # a hundred slides are too few to learn from features

stages:
  tiles: {epochs: 6, draws: 8192, learning_rate: 6.0e-4, mixup: 0.5}
  slides: null
  head: null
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
  caveat: It learned from very few slides, so expect errors.
  data: >-
    Only 12 of the slides are whole biopsies; the others hold patches of one class. The images are PANDA tiles from
    M. Damian's Prostate Gleason Dataset (CC BY-NC-SA 4.0), and Zurich tissue microarray tiles (Arvaniti et al.,
    Scientific Reports 2018, CC0). The slide head also saw biopsies composed of labelled tiles. No tissue is synthetic.
  weaknesses:
    - Its design was chosen on the same slides that it is measured on, so the figures are optimistic.
    - It calls benign tissue cancer too often, above all at a lab that it has not seen. Nearly all its benign tissue
      comes from one lab, and in cross-validation it called 12 of 70 benign slides cancer, five of them ISUP 4 or 5.
    - It seldom finds pattern 5, and so undergrades ISUP 5. Only six of its slides are ISUP 2, 3 or 5.
    - It has not been taught inflammation, atrophy, HGPIN, treatment effect or other tumours as such.
    - No whole slide from outside PANDA has been tested.
