"""A square grid laid over a slide."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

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
    def size_um(self) -> tuple[float, float]:
        return self.columns * self.cell_um, self.rows * self.cell_um

    @property
    def cell_mm2(self) -> float:
        return (self.cell_um / 1000) ** 2

    def corners(self, cells: Cells) -> NDArray[np.float64]:
        """The top left (x, y) of each cell."""
        return cells[:, ::-1] * self.cell_um + np.array([self.x, self.y])

    def centres(self, cells: Cells) -> NDArray[np.float64]:
        return self.corners(cells) + self.cell_um / 2

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        row, column = math.floor((y - self.y) / self.cell_um), math.floor((x - self.x) / self.cell_um)
        return (row, column) if 0 <= row < self.rows and 0 <= column < self.columns else None

    def nearest(self, cells: Cells, points: NDArray[np.float64]) -> NDArray[np.intp]:
        """For each (x, y), the position in `cells` of the cell under it, or else of the nearest."""
        return KDTree(self.centres(cells)).query(points)[1]

    def share_of(self, marked: NDArray[np.bool_], pixel_um: float) -> NDArray[np.float32]:
        """The share of each cell that is marked in a finer image of the whole slide."""
        share: NDArray = marked
        for axis, (start, count) in enumerate([(self.y, self.rows), (self.x, self.columns)]):
            edges = np.rint((start + np.arange(count + 1) * self.cell_um) / pixel_um).astype(int)
            totals = np.insert(share.cumsum(axis, np.float32), 0, 0, axis).take(edges, axis, mode="clip")
            share = np.diff(totals, axis=axis) / np.expand_dims(np.diff(edges).clip(1), 1 - axis)
        return share.clip(0, 1).astype(np.float32)

    def blocks(self, side: int) -> Iterator[tuple[slice, slice]]:
        """The grid in square parts of at most `side` cells."""
        for row in range(0, self.rows, side):
            for column in range(0, self.columns, side):
                yield slice(row, min(row + side, self.rows)), slice(column, min(column + side, self.columns))
