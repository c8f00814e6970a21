"""The architecture of each pattern: where epithelium and lumina lie, as signed distances in µm."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_panda.synthetic.fields import PaintGrid, blur, spread_out
from napari_panda.synthetic.layout import BENIGN_EPITHELIUM, BENIGN_TISSUE, Layout

FAR = 60.0


@dataclass(frozen=True)
class Glands:
    """`depth` is positive in glands, `lumen` in their lumina and `secretion` in what those hold.

    `inward` is the gradient of `depth` as a complex number. `kind` is the mask value that epithelium has at each place.
    """

    depth: np.ndarray
    inward: np.ndarray
    lumen: np.ndarray
    secretion: np.ndarray
    corpora: np.ndarray
    kind: np.ndarray


@dataclass(frozen=True)
class Packing:
    """Glands of one size class: distance between centres, range of radii, greatest elongation, and share kept."""

    zone: int
    spacing: float
    radii: tuple[float, float]
    elongation: float
    kept: float


PACKINGS = (
    Packing(BENIGN_TISSUE, 205, (70, 140), 1.55, 0.92),
    Packing(3, 52, (22, 42), 1.45, 0.96),
    Packing(4, 165, (65, 125), 1.35, 0.95),
)


def grow_glands(rng: np.random.Generator, layout: Layout) -> Glands:
    grid, zones = layout.grid, layout.zones
    kind = np.maximum(zones, BENIGN_EPITHELIUM)
    broad, medium, fine = grid.noise(rng, 75), grid.noise(rng, 30), grid.noise(rng, 13)
    shape = _pack(rng, layout, kind, 8 * broad + 3 * medium)
    fused = np.minimum(grid.noise(rng, 48) + 0.35 * medium + 0.3, -(shape + 12) / 8)
    cords = 0.8 - 2.2 * np.abs(grid.noise(rng, 34))
    margin = ndimage.uniform_filter((zones != 5).astype(np.float32), 36)
    sheets = 0.9 * grid.noise(rng, 150) + 0.7 * cords + 0.3 * fine + 0.65 - 2.5 * margin
    solid = np.where(kind == 5, sheets > 0, (shape > 0) | ((kind == 4) & (fused > 0)))
    solid[:, 1:] &= kind[:, 1:] == kind[:, :-1]
    depth = _signed_distance(solid, grid.step)

    folds = _infoldings(rng, grid, depth, kind == BENIGN_EPITHELIUM)
    benign = (kind == BENIGN_EPITHELIUM) & solid
    depth = np.where(benign, blur(np.minimum(depth, folds), 0.8), depth)
    lumen = np.where(kind == 3, depth - 16.5, depth - 21.5 - 1.5 * medium) + 1.1 * fine
    lumen = np.where(kind == 4, np.minimum(_sieve(rng, grid, depth, kind == 4) + 1.3 * fine, depth - 9), lumen)
    lumen[kind == 5] = -FAR
    secretion = np.minimum(lumen - 2.5 + fine, 6 * (grid.noise(rng, 55) - np.where(kind == 3, 0.3, 1.5)) + 3 * fine)
    corpora = _corpora_amylacea(rng, grid, lumen, benign & (layout.inside > 90))
    down, right = np.gradient(depth, grid.step)
    return Glands(depth, right + 1j * down, lumen, secretion, corpora, kind)


def _signed_distance(solid: np.ndarray, step: float) -> np.ndarray:
    rim = solid & ~(np.roll(solid, 1, 0) & np.roll(solid, -1, 0) & np.roll(solid, 1, 1) & np.roll(solid, -1, 1))
    if not rim.any():
        return np.full(solid.shape, -FAR, np.float32)
    distance = ndimage.distance_transform_edt(~rim).astype(np.float32)
    return blur((np.where(solid, distance, -distance) + 0.5) * step, 0.8)


def _ellipse(grid: PaintGrid, window: tuple[slice, slice], centre: complex, axis: complex) -> np.ndarray:
    """Distance from a centre, shrunk along `axis` and stretched across it by the length of `axis`."""
    x, y = grid.x[:, window[1]] - centre.real, grid.y[window[0]] - centre.imag
    return np.sqrt(((x * axis.real + y * axis.imag) / abs(axis) ** 2) ** 2 + (y * axis.real - x * axis.imag) ** 2)


def _pack(rng: np.random.Generator, layout: Layout, kind: np.ndarray, wobble: np.ndarray) -> np.ndarray:
    """Ellipses that flatten against each other and leave stroma between them. Each claims its pixels in `kind`."""
    grid = layout.grid
    first, second = grid.zeros() - FAR, grid.zeros() - FAR
    for packing in PACKINGS:
        zone = layout.zones == packing.zone
        candidates = grid.scatter(rng, zone & (layout.inside > packing.radii[0] / 2), packing.spacing**2 / 6)
        for centre in spread_out(rng, candidates, packing.spacing).tolist():
            if rng.random() > packing.kept:
                continue
            radius = rng.uniform(*packing.radii)
            axis = complex(rng.uniform(1, packing.elongation) * np.exp(1j * rng.normal(0, 0.9)))
            window = grid.window(centre, radius * abs(axis) + 30)
            depth = radius - _ellipse(grid, window, centre, axis) + wobble[window] * min(radius / 55, 1.7)
            if packing.zone != 3:
                depth = np.minimum(depth, 22 * ndimage.uniform_filter(zone[window].astype(np.float32) * 4 - 3, 25))
            kind[window][(depth > first[window]) & (depth > -8)] = max(packing.zone, BENIGN_EPITHELIUM)
            second[window] = np.maximum(second[window], np.minimum(first[window], depth))
            first[window] = np.maximum(first[window], depth)
    gap = np.where(kind == 3, np.float32(1.6), np.float32(6))
    apart = (first - second) / 2 - gap
    return (first + apart - np.sqrt((first - apart) ** 2 + 30)) / 2


def _infoldings(rng: np.random.Generator, grid: PaintGrid, depth: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """Distance from the thin stalks that push a benign gland's lining into its lumen."""
    distance = grid.zeros() + 2 * FAR
    down, right = np.gradient(depth)
    for root in spread_out(rng, grid.points(benign & (np.abs(depth) < 1)), 72):
        pixel = grid.index(root)
        heading = complex(np.exp(1j * (np.arctan2(down[pixel], right[pixel]) + rng.normal(0, 0.25))))
        reach = min(rng.uniform(4, 66), 0.55 * float(depth[grid.window(root, 90)].max()))
        window = grid.window(root, reach + FAR)
        offset = (grid.x[:, window[1]] + 1j * grid.y[window[0]] - complex(root)) / heading
        distance[window] = np.minimum(distance[window], np.abs(offset - np.clip(offset.real, 0, reach)) - 3.4)
    return distance


def _sieve(rng: np.random.Generator, grid: PaintGrid, depth: np.ndarray, cribriform: np.ndarray) -> np.ndarray:
    """The punched-out lumina of cribriform and fused glands."""
    lumen = grid.zeros() - FAR
    for centre in spread_out(rng, grid.scatter(rng, cribriform & (depth > 14), 110), 35).tolist():
        window = grid.window(centre, 36)
        axis = complex(rng.uniform(1, 1.3) * np.exp(1j * rng.uniform(0, np.pi)))
        lumen[window] = np.maximum(lumen[window], rng.uniform(5, 15.5) - _ellipse(grid, window, centre, axis))
    return lumen


def _corpora_amylacea(rng: np.random.Generator, grid: PaintGrid, lumen: np.ndarray, benign: np.ndarray) -> np.ndarray:
    corpora = grid.zeros() - FAR
    for centre in spread_out(rng, grid.scatter(rng, benign & (lumen > 22), 14000), 420):
        radius = min(0.75 * float(lumen[grid.index(centre)]), 34)
        window = grid.window(centre, radius + 20)
        corpora[window] = radius - _ellipse(grid, window, complex(centre), complex(1.1 * np.exp(6j * rng.random())))
    return corpora
