"""The outline of a straight core and the stretch that each pattern occupies."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_panda.synthetic.fields import PaintGrid

BACKGROUND, STROMA, BENIGN_EPITHELIUM = 0, 1, 2
BENIGN_TISSUE = 1
PATTERNS = (3, 4, 5)
LAYOUT_STEP_UM = 2.5
BORDER_UM = 60.0


@dataclass(frozen=True)
class Layout:
    """`inside` is the depth in µm below the core's edge. `zones` holds region values, continued past that edge."""

    grid: PaintGrid
    inside: np.ndarray
    zones: np.ndarray


def lay_out(rng: np.random.Generator, shares: Mapping[int, float], length: float, width: float) -> Layout:
    grid = PaintGrid(length + 2 * BORDER_UM, width + 2 * BORDER_UM, LAYOUT_STEP_UM)
    inside = _outline(rng, grid, length, width)
    return Layout(grid, inside, _zones(rng, grid, inside > 0, shares))


def _outline(rng: np.random.Generator, grid: PaintGrid, length: float, width: float) -> np.ndarray:
    corner = 0.3 * min(length, width)
    roughness = min(1.0, min(length, width) / 500)
    past_end = np.abs(grid.x - grid.length / 2) - length / 2 + corner
    past_side = np.abs(grid.y - grid.width / 2) - width / 2 + corner
    past_end = past_end + roughness * 16 * grid.noise(rng, 120)
    past_side = past_side + roughness * (17 * grid.noise(rng, 420) + 7 * grid.noise(rng, 110))
    inside = corner - np.sqrt(np.maximum(past_end, 0) ** 2 + np.maximum(past_side, 0) ** 2)
    inside += roughness * (6.5 * grid.noise(rng, 42) + 3.6 * grid.noise(rng, 13))
    to_border = np.minimum(np.minimum(grid.x, grid.length - grid.x), np.minimum(grid.y, grid.width - grid.y))
    return np.minimum(inside, to_border - 12)


def _zones(rng: np.random.Generator, grid: PaintGrid, tissue: np.ndarray, shares: Mapping[int, float]) -> np.ndarray:
    """Cut the core across at wavy lines: benign, then the patterns in order, then benign again."""
    patterns = [pattern for pattern in PATTERNS if shares.get(pattern, 0) > 0]
    if rng.random() < 0.5:
        patterns.reverse()
    benign = max(0.0, 1 - sum(shares.values()))
    before = benign * rng.choice([0.0, 0.3, 0.7, 1.0])
    stretches = [(BENIGN_TISSUE, before), *((p, shares[p]) for p in patterns), (BENIGN_TISSUE, benign - before)]
    values, sizes = zip(*((value, size) for value, size in stretches if size > 1e-9), strict=True)
    along = grid.x + rng.uniform(-0.5, 0.5) * grid.y + 70 * grid.noise(rng, 260) + 18 * grid.noise(rng, 70)
    cuts = np.quantile(along[tissue][::7], np.clip(np.cumsum(sizes)[:-1], 0, 1))
    return np.array(values, np.uint8)[np.searchsorted(cuts, along)]
