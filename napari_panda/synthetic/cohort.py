"""A labelled cohort of synthetic slides in the layout of the PANDA data set."""

from pathlib import Path

import numpy as np

from napari_panda.files import write_csv
from napari_panda.synthetic.biopsy import Biopsy, draw_biopsy
from napari_panda.synthetic.layout import PATTERNS
from napari_panda.synthetic.tiff import write_mask, write_slide

COLUMNS = ("image_id", "data_provider", "isup_grade", "gleason_score")
PATTERNS_BY_GRADE = (((0, 0),), ((3, 3),), ((3, 4),), ((4, 3),), ((4, 4),), ((4, 5), (5, 4), (5, 5)))
PROVIDER_STAINS = (("synthetic-a", -0.4), ("synthetic-b", 0.5))
ATTEMPTS = 30


def write_cohort(
    folder: str | Path,
    *,
    slides: int,
    seed: int,
    length_mm: float = 2.0,
    width_mm: float = 0.6,
    mpp: float = 1.0,
    masks: bool = True,
) -> None:
    """Write train.csv, train_images and train_label_masks. Grades cycle from 0 to 5, each from both providers."""
    folder = Path(folder)
    rows = []
    for number in range(slides):
        rng = np.random.default_rng([seed, number])
        cycle, grade = divmod(number, len(PATTERNS_BY_GRADE))
        primary, secondary = PATTERNS_BY_GRADE[grade][cycle % len(PATTERNS_BY_GRADE[grade])]
        provider, stain = PROVIDER_STAINS[(cycle + grade) % len(PROVIDER_STAINS)]
        biopsy = _draw_scored(rng, primary, secondary, length_mm, width_mm, mpp, stain)
        image_id = f"synthetic-{seed}-{number:04d}"
        write_slide(folder / "train_images" / f"{image_id}.tiff", biopsy.image, mpp)
        if masks:
            write_mask(folder / "train_label_masks" / f"{image_id}_mask.tiff", biopsy.mask, mpp)
        rows.append(dict(zip(COLUMNS, (image_id, provider, grade, f"{primary}+{secondary}"), strict=True)))
    write_csv(folder / "train.csv", COLUMNS, rows)


def _draw_scored(
    rng: np.random.Generator, primary: int, secondary: int, length_mm: float, width_mm: float, mpp: float, stain: float
) -> Biopsy:
    for _ in range(ATTEMPTS):
        tumour = rng.uniform(0.45, 0.9)
        minor = 0.0 if primary == secondary else rng.uniform(0.24, 0.33)
        shares = {secondary: tumour * minor, primary: tumour * (1 - minor)} if primary else {}
        biopsy = draw_biopsy(
            shares,
            seed=int(rng.integers(2**32)),
            length_mm=length_mm,
            width_mm=width_mm,
            mpp=mpp,
            bend=rng.uniform(-0.35, 0.35) * min(1, length_mm / width_mm / 3),
            stain=stain + rng.uniform(-0.15, 0.15),
        )
        if all(_shows_clearly(labels, primary, secondary) for labels in (biopsy.mask, biopsy.regions)):
            return biopsy
    raise ValueError(f"A core of {length_mm} x {width_mm} mm is too small to show Gleason {primary}+{secondary}.")


def _shows_clearly(labels: np.ndarray, primary: int, secondary: int) -> bool:
    areas = {pattern: int(np.count_nonzero(labels == pattern)) for pattern in PATTERNS}
    if primary == secondary:
        return not primary or areas[primary] > 0
    return 0.15 * sum(areas.values()) < areas[secondary] < 0.4 * sum(areas.values())
