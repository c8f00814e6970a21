#!/usr/bin/env bash
# Three recipes and the paper's protocol on a small PANDA sample, at a size that two CPU cores can fit.
# Usage: benchmarks/panda_mini.sh PANDA_FOLDER DUPLICATES_CSV OUT
set -euo pipefail
data=(--data "$1" --groups "$2")
out="$3"
fit() { python -m training fit "${data[@]}" --cache "$out/cache" --folds 2 --recipe "$1" --out "$out/$1" "${@:2}"; }

sheets=(--epochs 10 --set tiling.mpp=4 --set tiling.tile_px=64 --set tiling.sheet_side=5
  --set stages.slides.accumulate=1 --set stages.slides.gradient_checkpointing=false)
fit baseline "${sheets[@]}" --set encoder.name=efficientnet_b0
fit paper "${sheets[@]}"
fit default --epochs 2 --set tiling.mpp=2 --set tiling.tile_px=64 --set stages.slides.epochs=1 \
  --set stages.head.draws=1024 --set flips=1

python -m training reproduce "${data[@]}" --out "$out/reproduce" --yes --epochs 1 --folds 2 \
  --set tiling.mpp=8 --set tiling.tile_px=32 --set tiling.sheet_side=4 --set encoder.pretrained=false \
  --set stages.slides.gradient_checkpointing=false
