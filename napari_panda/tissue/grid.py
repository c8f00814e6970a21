"""A square grid laid over a slide."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.intp]  # (n, 2): row, column


@dataclass(frozen=True)
class Grid:
    x: float  # of the first cell's corner, in µm
    y: float
    cell_um: float
    rows: int
    columns: int

    @classmethod
    def covering(cls, size_um: tuple[float, float], cell_um: float, x: float = 0.0, y: float = 0.0) -> "Grid":
        columns, rows = (math.ceil(round((side - at) / cell_um, 6)) for side, at in zip(size_um, (x, y), strict=True))
        return cls(x, y, cell_um, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def cell_mm2(self) -> float:
        return (self.cell_um / 1000) ** 2

    def corners(self, cells: Cells) -> NDArray[np.float64]:
        """The top left (x, y) of each cell."""
        return cells[:, ::-1] * self.cell_um + np.array([self.x, self.y])

    def centres(self, cells: Cells) -> NDArray[np.float64]:
        return self.corners(cells) + self.cell_um / 2

    def cells_at(self, points: NDArray[np.float64]) -> Cells:
        """The cell under each (x, y); it may lie outside the grid."""
        return np.floor((points - np.array([self.x, self.y])) / self.cell_um).astype(np.intp)[:, ::-1]

    def paint(self, cells: Cells, values: NDArray, fill: float = np.nan) -> NDArray:
        """An image with one pixel a cell."""
        image = np.full(self.shape + values.shape[1:], fill, np.result_type(values, fill))
        image[cells[:, 0], cells[:, 1]] = values
        return image

    def index_at(self, cells: Cells, points: NDArray[np.float64]) -> NDArray[np.intp]:
        """For each (x, y), the position in `cells` of the cell under it, or -1."""
        index = np.pad(self.paint(cells, np.arange(len(cells)), -1), 1, constant_values=-1)
        rows, columns = np.clip(self.cells_at(points) + 1, 0, [self.rows + 1, self.columns + 1]).T
        return index[rows, columns]

    def blocks(self, side: int) -> Iterator[tuple[slice, slice]]:
        """The grid in square parts of at most `side` cells."""
        for row in range(0, self.rows, side):
            for column in range(0, self.columns, side):
                yield slice(row, min(row + side, self.rows)), slice(column, min(column + side, self.columns))
