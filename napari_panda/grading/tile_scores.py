"""What a model says about each tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.models import distributions
from napari_panda.models.distributions import PATTERNS, Probabilities
from napari_panda.tissue.grid import Cells, Grid

SCORES = ("patterns", "grades", "novelty")
MIN_PATTERN_MM2 = 0.05  # of a predicted focus that counts as tumour


@dataclass(frozen=True)
class TileScores:
    grid: Grid
    cells: Cells
    tissue: NDArray[np.float32]  # each tile's share of tissue
    patterns: Probabilities | None  # (n, 4): benign, 3, 4, 5
    grades: Probabilities | None  # (n, 6): the slide head on each tile alone; approximate
    novelty: Probabilities | None = None  # (n,): above 1, a tile is unlike the model's training data
    assigned: NDArray[np.int8] | None = None  # (n,): the pattern that it counts as, in a map that follows an answer

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, chosen: NDArray | slice) -> "TileScores":
        return replace(self, **{name: part[chosen] for name, part in self.columns.items()})

    @property
    def columns(self) -> dict[str, Any]:
        """The arrays with one row a tile, as far as the model gives them."""
        names = "cells", "tissue", *SCORES, "assigned"
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    @property
    def bounds(self) -> NDArray[np.float64]:
        """(n, 4): left, top, right, bottom in µm."""
        corners = self.grid.corners(self.cells)
        return np.hstack([corners, corners + self.grid.cell_um])

    @property
    def area_mm2(self) -> NDArray[np.float64]:
        return self.tissue.astype(float) * self.grid.cell_mm2

    @property
    def sliver_discount(self) -> NDArray[np.float32]:
        """1 for a tile that is at least half tissue. A sliver's scores are the least sure, so it gets less."""
        return (2 * self.tissue).clip(max=1)

    @property
    def cancer(self) -> Probabilities:
        return 1 - self._classes[:, 0]

    @property
    def uncertainty(self) -> Probabilities:
        return distributions.uncertainty(self._classes)

    @property
    def expected_grade(self) -> Probabilities | None:
        return None if self.grades is None else distributions.expected_grade(self.grades)

    @property
    def pattern(self) -> NDArray[np.integer] | None:
        """0, 3, 4 or 5, as assigned. A map that stands alone gives the likeliest, where cancer is likelier than not."""
        if self.patterns is None or self.assigned is not None:
            return self.assigned
        return np.where(self.cancer < 0.5, 0, 3 + self.patterns[:, 1:].argmax(axis=1))

    @property
    def to_check(self) -> NDArray[np.bool_]:
        """Tiles that look like cancer, but count as no tumour."""
        return np.zeros(len(self), bool) if self.assigned is None else (self.cancer >= 0.5) & (self.assigned == 0)

    @property
    def in_foci(self) -> NDArray[np.bool_]:
        """Tiles where cancer is likelier than not, in a group that is large enough to count."""
        image, places = np.zeros(self.grid.shape, bool), tuple(self.cells.T)
        image[places] = self.cancer >= 0.5
        foci = ndimage.label(image, np.ones((3, 3)))[0][places]
        return (foci > 0) & (np.bincount(foci, self.area_mm2)[foci] >= MIN_PATTERN_MM2)

    @property
    def pattern_areas_mm2(self) -> list[float] | None:
        """Of patterns 3, 4 and 5."""
        pattern = self.pattern
        return None if pattern is None else [float(self.area_mm2[pattern == name].sum()) for name in PATTERNS[1:]]

    @property
    def unfamiliar_share(self) -> float:
        """The share of the tissue that is unlike the model's training data."""
        return 0.0 if self.novelty is None else float(self.tissue[self.novelty > 1].sum() / self.tissue.sum())

    @property
    def mean_novelty(self) -> float | None:
        return None if self.novelty is None else round(float(np.average(self.novelty, weights=self.tissue)), 4)

    @property
    def _classes(self) -> Probabilities:
        classes = self.grades if self.patterns is None else self.patterns
        assert classes is not None
        return classes


def joined(parts: Sequence[TileScores]) -> TileScores:
    """Batches of one grid, as one."""
    return replace(parts[0], **{name: np.concatenate([getattr(p, name) for p in parts]) for name in parts[0].columns})  # type: ignore[arg-type]


def overlaid(maps: Sequence[TileScores]) -> TileScores:
    """The mean of maps with different grids, on the first one's tiles. A tile takes the others' nearest tile."""
    first, *others = maps
    centres = first.grid.centres(first.cells)
    aligned = [first, *(other[other.grid.nearest(other.cells, centres)] for other in others)]
    means = {}
    for name in SCORES:
        values = [getattr(scores, name) for scores in aligned if getattr(scores, name) is not None]
        means[name] = np.mean(values, axis=0) if values else None
    return replace(first, **means)  # type: ignore[arg-type]
