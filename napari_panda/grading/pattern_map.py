"""Making the pattern map follow the slide's answer, so that a user is not shown two rival grades."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.grading.gleason import patterns_of, scores_of
from napari_panda.grading.tile_scores import MIN_PATTERN_MM2, TileScores
from napari_panda.models.distributions import PATTERNS

# Of the tumour. They keep clear of the 5% and 50% at which the Gleason rule changes its score.
MAX_SECONDARY_SHARE, MIN_LOWER_SECONDARY_SHARE = 0.45, 0.08
MIN_TUMOUR_TILES = 4  # enough to hold two patterns


def following(tiles: TileScores, isup: int, gleason: str | None) -> TileScores:
    """Assigns each tile the pattern that it counts as. Without a `gleason`, the grade's best-fitting score is used."""
    if tiles.patterns is None:
        return tiles
    assigned = np.zeros(len(tiles), np.int8)
    if isup:
        tumour = _tumour(tiles)
        log_odds, area = np.log(tiles.patterns[tumour] + 1e-6), tiles.area_mm2[tumour]
        options = [_painted(log_odds, area, score) for score in ([gleason] if gleason else scores_of(isup))]
        assigned[tumour] = max(options, key=lambda option: area @ _of_pattern(log_odds, option))
    return replace(tiles, assigned=assigned)


def _tumour(tiles: TileScores) -> NDArray[np.bool_]:
    """The foci that are large enough to count. If they are too few, the most suspicious tiles are added."""
    tumour = tiles.in_foci
    if tumour.sum() < MIN_TUMOUR_TILES:
        image = np.zeros(tiles.grid.shape)
        image[tuple(tiles.cells.T)] = tiles.cancer * tiles.sliver_discount
        suspicion = (image + ndimage.uniform_filter(image, 3))[tuple(tiles.cells.T)]  # neighbours make it a focus
        order = np.lexsort((-suspicion, ~tumour))
        count = np.searchsorted(tiles.area_mm2[order].cumsum(), MIN_PATTERN_MM2) + 1
        tumour[order[: max(count, MIN_TUMOUR_TILES)]] = True
    return tumour


def _painted(log_odds: NDArray[np.float64], area: NDArray[np.float64], score: str) -> NDArray[np.int8]:
    """The likeliest split of the tumour between the score's two patterns, among those that give that score."""
    primary, secondary = patterns_of(score)
    painted = np.full(len(area), primary, np.int8)
    lean = log_odds[:, PATTERNS.index(secondary)] - log_odds[:, PATTERNS.index(primary)]
    order = np.argsort(-lean, kind="stable")
    shares, gains = area[order].cumsum() / area.sum(), (area * lean)[order].cumsum()
    allowed = (shares <= MAX_SECONDARY_SHARE) & (shares >= MIN_LOWER_SECONDARY_SHARE * (secondary < primary))
    if allowed.any():
        painted[order[: 1 + np.where(allowed, gains, -np.inf).argmax()]] = secondary
    return painted


def _of_pattern(values: NDArray[np.float64], patterns: NDArray[np.int8]) -> NDArray[np.float64]:
    return values[np.arange(len(values)), np.searchsorted(PATTERNS, patterns)]
