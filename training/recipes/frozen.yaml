# For a pathology foundation model: --set encoder.name=hf-hub:owner/name
extends: default
description: The default recipe's heads on a frozen encoder, whose features are cached once for all folds.

tiling:
  mpp: 0.5
  tile_px: 224

stages:
  tiles: {frozen: true, views: 2, batch: 256}
  slides: null

flips: 1
