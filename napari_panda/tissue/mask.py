"""Where the tissue is, and what was left out."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_panda.tissue.appearance import Appearance
from napari_panda.tissue.grid import Grid


class Area(IntEnum):
    """The values are stored in results."""

    GLASS = 0
    TISSUE = 1
    INK = 2  # on glass
    UNREADABLE = 3
    DEBRIS = 4  # dust, crumbs too small to grade, and the coverslip's edge
    OBSCURED = 5  # tissue under ink, dirt or fill
    BLUR = 6
    FOLD = 7  # graded like other tissue, and only marked
    FILL = 8  # black or grey, where nothing was scanned


GRADED = (Area.TISSUE, Area.FOLD)
SPOILT = (Area.OBSCURED, Area.BLUR)  # tissue, but not fit to be judged
MASKED = (Area.INK, Area.OBSCURED, Area.FILL)  # painted white, so that no network sees it
LEFT_OUT_NAMES = {
    Area.INK: "ink",
    Area.UNREADABLE: "unreadable pixels",
    Area.DEBRIS: "dirt and crumbs",
    Area.OBSCURED: "obscured tissue",
    Area.BLUR: "out-of-focus tissue",
}


@dataclass(frozen=True)
class TissueMask:
    grid: Grid
    areas: NDArray[np.uint8]  # an Area for each cell of the grid
    partial: bool = False  # limited to a region of the slide
    appearance: Appearance | None = None  # needed to cut tiles, and not kept with a result

    @property
    def tissue_mm2(self) -> float:
        """Of the tissue that is graded."""
        return self.mm2(*GRADED)

    def mm2(self, *areas: Area) -> float:
        return float(self._counts[list(areas)].sum()) * self.grid.cell_mm2

    def share_of(self, tiles: Grid, *areas: Area) -> NDArray[np.float32]:
        """For each cell of a coarser grid, the share of it that is one of these areas."""
        return tiles.share_of(self.areas, self.grid.cell_um, areas)

    def tissue_share(self, tiles: Grid) -> NDArray[np.float32]:
        return self.share_of(tiles, *GRADED)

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
