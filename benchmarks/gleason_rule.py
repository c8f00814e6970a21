"""The Gleason rule on Radboud's label masks: `python -m benchmarks.gleason_rule MASK_FOLDER TRAIN_CSV`"""

from pathlib import Path

import numpy as np
import tifffile
import typer

from napari_panda.grading.gleason import biopsy_score
from napari_panda.terminal import console
from training.tables import read_labels


def main(masks: Path, labels: Path) -> None:
    scores = {label.image_id: label.gleason for label in read_labels(labels)[0]}
    for path in sorted(masks.glob("*_mask.tiff")):
        name = path.name.removesuffix("_mask.tiff")
        areas = np.bincount(np.atleast_3d(tifffile.imread(path))[..., 0].ravel(), minlength=6)[3:6]
        shares = " / ".join(f"{share:.1%}" for share in areas / max(areas.sum(), 1))
        console.print(
            f"{name[:8]}  label {scores[name]}  rule {biopsy_score(areas.tolist())}  patterns 3/4/5: {shares}"
        )


if __name__ == "__main__":
    typer.run(main)
