"""Tile scores as colours.

The colours run from yellow to navy: far from H&E's pink and purple, and ordered by lightness, so that
they stay apart with any kind of colour blindness.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_panda.grading.measurement import Correction
from napari_panda.grading.tile_scores import TileScores
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import GRADED, TissueMask
from napari_panda.tissue.outline import covered_box

Colour = tuple[int, int, int, int]
CLEAR: Colour = (255, 225, 0, 0)
YELLOW: Colour = (255, 225, 0, 255)
GREEN: Colour = (40, 200, 130, 255)
BLUE: Colour = (0, 150, 235, 255)
NAVY: Colour = (0, 20, 90, 255)
GREY: Colour = (110, 110, 110, 255)
LEFT_OUT: Colour = (255, 110, 0, 255)
FOLD_OUTLINE: Colour = (30, 30, 30, 255)
FINDING_COLOURS: dict[str, Colour] = {
    "benign": GREEN,
    "3": YELLOW,
    "4": BLUE,
    "5": NAVY,
    "cribriform": (0, 235, 255, 255),
    "intraductal": (150, 90, 0, 255),
    "perineural": (230, 0, 0, 255),
    "excluded": LEFT_OUT,
}
TO_CHECK = 1  # among the patterns' numbers
PATTERN_COLOURS = {0: CLEAR, TO_CHECK: GREY, 3: YELLOW, 4: BLUE, 5: NAVY}
OUTLINE_UM = 16
LONGEST_SIDE = 2048
RAMP = (CLEAR, YELLOW, GREEN, BLUE, NAVY)


@dataclass(frozen=True)
class Heatmap:
    title: str
    values: Callable[[TileScores], NDArray | None]  # None where the model does not give them
    stops: dict[float, Colour]
    labels: tuple[str, ...]  # one for each stop if discrete, else evenly along the ramp
    discrete: bool = False

    def paint(
        self, tiles: TileScores, mask: TissueMask | None = None, corrections: Sequence[Correction] = ()
    ) -> tuple[NDArray[np.uint8], Grid]:
        """An RGBA image and where it lies. With a mask it is trimmed to the tissue, less what was corrected."""
        values = self.values(tiles)
        assert values is not None
        channels = [np.interp(values, list(self.stops), channel) for channel in zip(*self.stops.values(), strict=True)]
        grid = tiles.grid
        image = np.zeros((*grid.shape, 4), np.uint8)
        image[tuple(tiles.cells.T)] = np.column_stack(channels).round()
        if mask is None:
            return image, grid
        parts = max(1, min(round(grid.cell_um / OUTLINE_UM), LONGEST_SIDE // max(grid.shape)))
        grid = Grid(grid.x, grid.y, grid.cell_um / parts, grid.rows * parts, grid.columns * parts)
        image = image.view(np.uint32).repeat(parts, axis=1).repeat(parts, axis=0).view(np.uint8)
        image[..., 3] *= np.isin(mask.sampled(grid), GRADED, kind="table")
        for finding, outline in corrections if self is HEATMAPS[0] else ():
            if finding != "perineural":
                box, covered = covered_box(outline, grid)
                image[box][covered, 3] = 0
        return image, grid


def _ramp(low: float, high: float) -> dict[float, Colour]:
    return {0: CLEAR} | dict(zip(np.linspace(low, high, len(RAMP)).tolist(), RAMP, strict=True))


def _unfamiliar(tiles: TileScores) -> NDArray | None:
    return None if tiles.novelty is None else tiles.novelty > 1


def pattern_or_check(tiles: TileScores) -> NDArray | None:
    return None if tiles.pattern is None else np.where(tiles.to_check, TO_CHECK, tiles.pattern)


HEATMAPS = (
    Heatmap("Gleason pattern", pattern_or_check, dict(PATTERN_COLOURS.items()), ("None", "Check", "3", "4", "5"), True),
    Heatmap("Cancer probability", lambda tiles: tiles.cancer, _ramp(0.2, 1), ("0%", "50%", "100%")),
    Heatmap("Expected grade", lambda tiles: tiles.expected_grade, _ramp(0.3, 5), tuple("012345")),
    Heatmap("Uncertainty", lambda tiles: tiles.uncertainty, _ramp(0.3, 1), ("Sure", "Unsure")),
    Heatmap("Unfamiliar tissue", _unfamiliar, {0: CLEAR, 1: NAVY}, ("Like the training data", "Unlike it"), True),
)


def heatmaps_for(tiles: TileScores) -> list[Heatmap]:
    return [heatmap for heatmap in HEATMAPS if heatmap.values(tiles[:1]) is not None]
