"""Where the tissue is, and what was left out."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_panda.tissue.grid import Grid


class Area(IntEnum):
    GLASS = 0
    TISSUE = 1
    INK = 2
    UNREADABLE = 3
    DEBRIS = 4  # dust, and the coverslip's edge
    FOLD = 5
    BLUR = 6


SPOILT = (Area.FOLD, Area.BLUR)  # tissue, but not fit to be judged
LEFT_OUT_NAMES = {
    Area.INK: "ink",
    Area.UNREADABLE: "unreadable pixels",
    Area.DEBRIS: "dirt",
    Area.FOLD: "folds",
    Area.BLUR: "out-of-focus tissue",
}


@dataclass(frozen=True)
class TissueMask:
    grid: Grid
    areas: NDArray[np.uint8]  # an Area for each cell of the grid
    partial: bool = False  # limited to a region of the slide

    def mm2(self, *areas: Area) -> float:
        return float(self._counts[list(areas)].sum()) * self.grid.cell_mm2

    def share_of(self, tiles: Grid, *areas: Area) -> NDArray[np.float32]:
        """For each cell of a coarser grid, the share of it that is one of these areas."""
        return tiles.share_of(self.areas, self.grid.cell_um, areas)

    def tissue_share(self, tiles: Grid) -> NDArray[np.float32]:
        return self.share_of(tiles, Area.TISSUE)

    def sampled(self, grid: Grid) -> NDArray[np.uint8]:
        """The area at the centre of each cell of another grid. Beyond the slide is glass."""
        rows, columns = (
            ((start + (np.arange(count) + 0.5) * grid.cell_um) // self.grid.cell_um).astype(int)
            for start, count in ((grid.y, grid.rows), (grid.x, grid.columns))
        )
        areas = self.areas.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        areas[(rows < 0) | (rows >= self.grid.rows)] = areas[:, (columns < 0) | (columns >= self.grid.columns)] = 0
        return areas

    @cached_property
    def _counts(self) -> NDArray[np.intp]:
        counts = np.bincount(self.areas[self.areas > Area.GLASS], minlength=len(Area))
        counts[Area.GLASS] = self.areas.size - counts.sum()
        return counts
