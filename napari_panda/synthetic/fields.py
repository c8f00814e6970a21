"""Rasters, noise and point sets measured in µm. A point is the complex number x + iy."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import cKDTree


@dataclass(frozen=True)
class PaintGrid:
    """A raster over a rectangle of `length` (x) by `width` (y) µm, with pixels `step` µm apart."""

    length: float
    width: float
    step: float

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.width / self.step), int(self.length / self.step)

    @property
    def x(self) -> np.ndarray:
        return (np.arange(self.shape[1], dtype=np.float32)[None, :] + 0.5) * self.step

    @property
    def y(self) -> np.ndarray:
        return (np.arange(self.shape[0], dtype=np.float32)[:, None] + 0.5) * self.step

    def zeros(self) -> np.ndarray:
        return np.zeros(self.shape, np.float32)

    def resample(self, field: np.ndarray, step: float, how: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
        """Bring onto this grid a field whose pixels are `step` µm apart."""
        rows, columns = self.shape
        right, bottom = min(columns * self.step / step, field.shape[1]), min(rows * self.step / step, field.shape[0])
        return np.asarray(Image.fromarray(field).resize((columns, rows), how, box=(0, 0, right, bottom)))

    def noise(self, rng: np.random.Generator, scale: float) -> np.ndarray:
        """Smooth noise of about unit variance with features `scale` µm across, whatever the grid's step."""
        knots = rng.standard_normal((int(self.width / scale) + 2, int(self.length / scale) + 2), dtype=np.float32)
        return self.resample(knots, scale, Image.Resampling.BICUBIC)

    def index(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Row and column of the pixel nearest to each point."""
        rows, columns = self.shape
        return (
            np.clip((points.imag / self.step).astype(np.int32), 0, rows - 1),
            np.clip((points.real / self.step).astype(np.int32), 0, columns - 1),
        )

    def points(self, where: np.ndarray) -> np.ndarray:
        """The centres of the pixels that are true."""
        rows, columns = np.divmod(np.flatnonzero(where), self.shape[1])
        return (columns + 0.5 + 1j * (rows + 0.5)) * self.step

    def scatter(self, rng: np.random.Generator, where: np.ndarray, area_each: float) -> np.ndarray:
        """Random points on the pixels that are true, one for every `area_each` µm² on average."""
        count = int(self.length * self.width / area_each)
        points = rng.uniform(0, self.length, count) + 1j * rng.uniform(0, self.width, count)
        return points[where[self.index(points)]]

    def window(self, centre: complex, reach: float) -> tuple[slice, slice]:
        """The pixels within a square around a point."""
        top, left = (max(int((value - reach) / self.step), 0) for value in (centre.imag, centre.real))
        bottom, right = (max(int((value + reach) / self.step) + 1, 0) for value in (centre.imag, centre.real))
        return slice(top, bottom), slice(left, right)


def spread_out(rng: np.random.Generator, points: np.ndarray, spacing: float) -> np.ndarray:
    """A random subset of the points in which no two are closer than `spacing`, and to which none can be added."""
    points = rng.permutation(points)
    tree = cKDTree(np.column_stack([points.real, points.imag]), balanced_tree=False)
    earlier, later = tree.query_pairs(spacing, output_type="ndarray").T
    kept = np.ones(len(points), bool)
    while len(earlier):
        waiting = np.zeros(len(points), bool)
        waiting[later] = True
        kept[later[~waiting[earlier]]] = False
        undecided = kept[earlier] & kept[later]
        earlier, later = earlier[undecided], later[undecided]
    return points[kept]


def blur(field: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur by `sigma` pixels; a small one uses three taps, which is several times faster."""
    if sigma > 0.8:
        return ndimage.gaussian_filter(field, sigma, truncate=2.5)
    side = sigma**2 / 2
    tall = field.copy()
    tall[1:-1] = field[1:-1] * (1 - 2 * side) + (field[2:] + field[:-2]) * side
    tall[:, 1:-1] = tall[:, 1:-1] * (1 - 2 * side) + (tall[:, 2:] + tall[:, :-2]) * side
    return tall


def ramp(distance: np.ndarray, softness: float) -> np.ndarray:
    """0 where a signed distance is negative and 1 where it is positive, with an edge `softness` wide."""
    return np.clip(distance / softness + 0.5, 0, 1)
