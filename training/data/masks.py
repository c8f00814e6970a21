"""PANDA's label masks, and the patterns that each tile may show."""

from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_panda.grading.gleason import patterns_of, scores_of
from napari_panda.models.distributions import PATTERNS
from napari_panda.tissue.tiles import TilePlan
from training.tables import Label

MASK_VALUES = 6
SAMPLES_ACROSS_TILE = 12
BINARY_MASK_LAB = "karolinska"  # 1 benign, 2 cancer. Elsewhere: 1 stroma, 2 benign glands, 3–5 the pattern
CANCER_SHARE = 0.2  # of a tile's marked area; masks may mark only the epithelium
BENIGN_SHARE = 0.01
DOMINANT_SHARE = 0.75
MIN_TISSUE = 0.25


def mask_shares(path: Path, size_um: tuple[float, float], plan: TilePlan) -> NDArray[np.float32]:
    """(tiles, 6): the share of each tile with each mask value. Values are counted, never interpolated."""
    with tifffile.TiffFile(path) as file:
        levels = file.series[0].levels
        fine = [level for level in levels if size_um[0] / level.shape[1] <= plan.grid.cell_um / SAMPLES_ACROSS_TILE]
        values = np.atleast_3d((fine or levels[:1])[-1].asarray())[..., 0]
    pixel_um = size_um[0] / values.shape[1]
    if abs(values.shape[0] * pixel_um - size_um[1]) > 0.01 * size_um[1] + 2 * pixel_um:
        raise ValueError("its shape is not the slide's")
    if values.max() >= MASK_VALUES:
        raise ValueError(f"it holds the value {values.max()}, and masks hold 0 to 5")
    shares = [plan.grid.share_of(values, pixel_um, [value])[tuple(plan.cells.T)] for value in range(MASK_VALUES)]
    return np.stack(shares, axis=1)


def named_patterns(label: Label) -> NDArray[np.bool_]:
    """Of benign, 3, 4, 5: those that the score names, or that any score of its grade could."""
    scores = [label.gleason] if label.gleason else scores_of(label.isup)
    return np.isin(PATTERNS, [patterns_of(score) for score in scores])


def allowed_patterns(label: Label, tissue: NDArray[np.float32], shares: NDArray[np.float32]) -> NDArray[np.bool_]:
    """(tiles, 4): the classes that each tile may be, from the slide's label and its mask (zeros if it has none)."""
    named = named_patterns(label)
    allowed = np.tile(named, (len(tissue), 1))
    allowed[:, 0] = True
    if label.isup == 0:
        return allowed
    marked = shares[:, 1:].sum(axis=1)
    binary = label.lab.casefold() == BINARY_MASK_LAB
    by_pattern = shares[:, 2:3] * named[1:] if binary else shares[:, 3:]
    tumour = (shares[:, 2] if binary else by_pattern.sum(axis=1)) / marked.clip(1e-6)
    covered = (marked >= tissue / 2) & (tissue >= MIN_TISSUE)
    cancer = covered & (tumour >= CANCER_SHARE)
    allowed[cancer, 0] = False
    # A mask that misses a pattern of the score has it under some other value, so only its cancer is believed.
    if label.gleason is None or (by_pattern.sum(axis=0) > 0)[named[1:]].all():
        allowed[covered & (tumour <= BENIGN_SHARE), 1:] = False
        dominant = (by_pattern >= DOMINANT_SHARE * by_pattern.sum(axis=1, keepdims=True)) & named[1:]
        clear = cancer & dominant.any(axis=1)
        allowed[clear, 1:] = dominant[clear]
    return allowed
