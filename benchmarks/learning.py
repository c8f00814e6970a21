"""Does each recipe learn? `python -m benchmarks.learning OUT [RECIPE ...]`

Each is fitted at reduced size on synthetic biopsies and tested on others. One recipe for each kind of input
(mosaics, bags, tiles) is also fitted to shuffled labels. This checks the code, not accuracy on real tissue.
"""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from napari_panda.files import replacing, write_csv
from napari_panda.synthetic import draw_biopsy, write_cohort
from napari_panda.terminal import console

HELD_OUT = "held-out"
LEARNT, CHANCE = 0.8, 0.5  # a network fitted to noise gives each class an arbitrary label, so chance scatters widely
CONTROLLED = ("paper", "default", "gleason-cnn")
MOSAICS = ["encoder.name=efficientnet_b0", "tiling.tile_px=64", "tiling.sheet_side=5", "stages.slides.epochs=14"]
MOSAICS += ["stages.slides.accumulate=1", "stages.slides.learning_rate=1e-3"]
MOSAICS += ["stages.slides.gradient_checkpointing=false"]
BAGS = ["tiling.mpp=2", "tiling.tile_px=48", "stages.tiles.epochs=2", "stages.head.epochs=1", "flips=1"]
REDUCED = {
    "baseline": MOSAICS,
    "paper": MOSAICS,
    "paper-d60": MOSAICS,
    "default": [*BAGS, "stages.slides.epochs=2"],
    "frozen": [*BAGS, "stages.tiles.epochs=10"],
    "gleason-cnn": [
        "tiling.mpp=2",
        "coarsest_mpp=2.2",
        "tiling.tile_px=64",
        "stages.tiles.epochs=25",
        "encoder.arguments.width=8",
        "stages.tiles.learning_rate=1e-3",
    ],
}


def main(out: Path, recipes: list[str] = typer.Argument(None)) -> None:  # noqa: B008
    if not (out / "data").exists():
        with replacing(out / "data") as draft:
            write_slides(draft)
            write_tiles(draft)
    passed = True
    for recipe in recipes or REDUCED:
        for labels in ("true", "shuffled")[: 1 + (recipe in CONTROLLED)]:
            qwk = held_out_qwk(out, recipe, labels)
            passed &= qwk >= LEARNT if labels == "true" else qwk <= CHANCE
            console.print(f"{recipe:12} {labels:8} labels: QWK {qwk:.3f}")
    raise typer.Exit(not passed)


def held_out_qwk(out: Path, recipe: str, labels: str) -> float:
    data, run = out / "data", out / f"{recipe}-{labels}"
    source = [data / f"slides-{labels}"]
    if recipe == "gleason-cnn":
        source = [data / f"tiles-{labels}", "--mpp=2", f"--tiles={data / HELD_OUT}=2"]  # type: ignore[list-item]
    options = [f"--recipe={recipe}", "--folds=1", f"--test-lab={HELD_OUT}", f"--cache={out / 'cache'}", "--overwrite"]
    options += [f"--set={setting}" for setting in REDUCED[recipe]]
    command = [sys.executable, "-m", "training", "fit", "--out", run, "--data", *source, *options]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    metrics = json.loads((run / "test" / "metrics.json").read_bytes())
    return metrics["qwk"] if "qwk" in metrics else metrics["tiles"]["pattern_qwk"]


def write_slides(data: Path) -> None:
    """144 slides to learn from and 72 held out. The control has no masks, which would give the truth away."""
    true, shuffled = data / "slides-true", data / "slides-shuffled"
    write_cohort(true, slides=216, seed=1, length_mm=1.1, width_mm=0.35, mpp=1.0)
    with (true / "train.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    learning, testing = rows[:144], [row | {"data_provider": HELD_OUT} for row in rows[144:]]
    write_csv(true / "train.csv", list(rows[0]), learning + testing)
    shutil.copytree(true / "train_images", shuffled / "train_images")
    ids = np.random.default_rng(0).permutation([row["image_id"] for row in learning])
    learning = [row | {"image_id": name} for row, name in zip(learning, ids, strict=True)]
    write_csv(shuffled / "train.csv", list(rows[0]), learning + testing)


def write_tiles(data: Path) -> None:
    """Tiles from 45 biopsies of one pattern each, of which 15 are held out."""
    rng = np.random.default_rng(0)
    for seed in range(45):
        pattern = 3 + seed % 3
        biopsy = draw_biopsy({pattern: 1.0}, seed=seed, length_mm=1.6, width_mm=0.7, mpp=2.0)
        for top, left in np.ndindex(*(np.array(biopsy.mask.shape) // 64)):
            window = np.s_[64 * top : 64 * top + 64, 64 * left : 64 * left + 64]
            if (biopsy.regions[window] == pattern).all():
                classes = {"tiles-true": pattern, "tiles-shuffled": rng.integers(3, 6)}
                for folder, name in (classes if seed < 30 else {HELD_OUT: pattern}).items():
                    path = data / folder / f"gleason{name}" / f"{seed}_{top}_{left}.png"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(biopsy.image[window]).save(path)


if __name__ == "__main__":
    typer.run(main)
