extends: paper
description: The LDL paper's baseline, with cumulative targets on a mosaic of the 64 darkest tiles (EfficientNet-B1).

encoder:
  name: efficientnet_b1
slide_head:
  kind: cumulative
  hidden: []
  gate: true
  dropout: 0.5
primary_weight: 1  # all ten outputs count alike
