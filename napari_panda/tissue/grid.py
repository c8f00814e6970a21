"""A square grid laid over a slide."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

T = TypeVar("T")
Cells = NDArray[np.intp]  # (n, 2): row, column
SHARE_BLOCK_PX = 512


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

    def share_of(self, image: NDArray, pixel_um: float, values: Sequence[int] = (1,)) -> NDArray[np.float32]:
        """The share of each cell that has one of `values` in a finer image of the whole slide."""
        shares = np.zeros(self.shape, np.float32)
        down, across = (
            np.rint((start + np.arange(count + 1) * self.cell_um) / pixel_um).astype(int)
            for start, count in ((self.y, self.rows), (self.x, self.columns))
        )
        for rows, columns in self.blocks(math.ceil(SHARE_BLOCK_PX * pixel_um / self.cell_um)):
            edges = down[rows.start : rows.stop + 1], across[columns.start : columns.stop + 1]
            part = image[tuple(slice(*along[[0, -1]].clip(0)) for along in edges)]
            if 0 in values or part.any():
                share = np.logical_or.reduce([part == int(value) for value in values])
                for axis, along in enumerate(edges):
                    totals = np.insert(share.cumsum(axis, np.float32), 0, 0, axis)
                    sums = np.diff(totals.take(along - max(along[0], 0), axis, mode="clip"), axis=axis)
                    share = sums / np.expand_dims(np.diff(along).clip(1), 1 - axis)
                shares[rows, columns] = share.clip(0, 1)
        return shares

    def map_blocks(self, side: int, work: Callable[[slice, slice], T]) -> list[T]:
        """`work` on the rows and columns of each block, on several threads."""
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
            return list(threads.map(lambda block: work(*block), self.blocks(side)))

    def blocks(self, side: int) -> Iterator[tuple[slice, slice]]:
        """The grid in square parts of at most `side` cells."""
        for row in range(0, self.rows, side):
            for column in range(0, self.columns, side):
                yield slice(row, min(row + side, self.rows)), slice(column, min(column + side, self.columns))
