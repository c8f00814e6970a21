"""The places most worth a look."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_panda.grading.tile_scores import TileScores

SPOT_UM = 400.0  # the side of a spot, and the least distance between two


@dataclass(frozen=True)
class Spot:
    x: float
    y: float
    tile: TileScores


def suspicious_spots(tiles: TileScores, count: int) -> list[Spot]:
    """By the probability of cancer, with higher patterns first among the sure ones."""
    severity = tiles.expected_grade if tiles.patterns is None else tiles.patterns @ (0, 0, 2.5, 5)
    assert severity is not None
    if tiles.assigned is not None and tiles.assigned.any():  # what counts as tumour comes before the foci to check
        severity = 2 * tiles.assigned.astype(float)
    return _apart(tiles, tiles.cancer + severity / 20, count)


def uncertain_spots(tiles: TileScores, count: int) -> list[Spot]:
    return _apart(tiles, tiles.uncertainty, count)


def _apart(tiles: TileScores, interest: NDArray, count: int) -> list[Spot]:
    centres = tiles.grid.centres(tiles.cells)
    interest = interest * tiles.sliver_discount
    spots: list[Spot] = []
    while len(spots) < count and interest.max(initial=-1) >= 0:
        best = int(interest.argmax())
        spots.append(Spot(centres[best, 0], centres[best, 1], tiles[best : best + 1]))
        interest = np.where(np.linalg.norm(centres - centres[best], axis=1) < SPOT_UM, -1, interest)
    return spots
