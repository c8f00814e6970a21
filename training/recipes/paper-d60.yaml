extends: paper
description: Label distribution learning on a mosaic of the 64 darkest tiles (EfficientNet-B3, D = 60).

slide_head:
  bins: 60
