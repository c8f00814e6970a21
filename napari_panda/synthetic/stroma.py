"""Fibromuscular stroma: fibres traced along a flow that bends around the glands."""

import numpy as np

from napari_panda.synthetic.fields import PaintGrid, blur
from napari_panda.synthetic.glands import Glands
from napari_panda.synthetic.layout import Layout

STEPS_PER_FIBRE = 7


def fibre_flow(rng: np.random.Generator, layout: Layout, glands: Glands) -> np.ndarray:
    """The angle of the fibres at each place."""
    grid = layout.grid
    free = 2 * (rng.normal(0, 0.4) + 0.75 * grid.noise(rng, 210) + 0.36 * grid.noise(rng, 48))
    hug = 4 * np.exp(-np.abs(glands.depth) / 14)
    # Angles are doubled while they are mixed, because a fibre has no head or tail.
    around = -(glands.inward**2)
    return np.arctan2(np.sin(free) + hug * around.imag, np.cos(free) + hug * around.real) / 2


def paint_stroma(
    rng: np.random.Generator, layout: Layout, glands: Glands, flow: np.ndarray, canvas: PaintGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Haematoxylin and eosin densities of the stroma, without its nuclei."""
    grid = layout.grid
    stroma = (glands.depth < 1) & (layout.inside > -5)
    muscle = np.clip(grid.noise(rng, 130) + 0.5 * grid.noise(rng, 45), -1, 1.5)

    starts = grid.scatter(rng, stroma, 230)
    paths = _trace(rng, grid, flow, starts, rng.uniform(5, 13, len(starts)), waviness=0.1)
    strengths = rng.normal(0, 1, len(starts)) + 0.2 * muscle[grid.index(starts)]
    bundles = canvas.resample(blur(_stroke(grid, paths, strengths), 0.55), grid.step)

    starts = grid.scatter(rng, stroma, 42)
    paths = _trace(rng, grid, flow, starts, rng.uniform(1.5, 4.5, len(starts)), waviness=0.3)
    cleft = rng.random(len(starts)) < 0.09 - 0.05 * muscle[grid.index(starts)]
    strengths = np.where(cleft, rng.uniform(-3.4, -1.5, len(starts)), rng.normal(0.1, 1.0, len(starts)))
    collagen = blur(_stroke(canvas, paths, strengths), 0.48 / canvas.step)

    eosin = canvas.resample(0.47 + 0.06 * muscle, grid.step) + 0.5 * bundles + 0.24 * collagen
    eosin = np.clip(eosin, 0.05, 1.05)
    return 0.11 * eosin + 0.02, eosin


def _trace(
    rng: np.random.Generator,
    grid: PaintGrid,
    flow: np.ndarray,
    starts: np.ndarray,
    strides: np.ndarray,
    waviness: float,
) -> np.ndarray:
    """Follow the flow from each start. One row of points per step."""
    path = [starts.astype(np.complex64)]
    heading = np.exp(1j * rng.uniform(0, 2 * np.pi, len(starts)))
    for _ in range(STEPS_PER_FIBRE):
        angle = flow[grid.index(path[-1])] + waviness * rng.standard_normal(len(starts), dtype=np.float32)
        ahead = np.cos(angle) + 1j * np.sin(angle)
        heading = np.where((ahead * heading.conj()).real < 0, -ahead, ahead)
        path.append((path[-1] + strides * heading).astype(np.complex64))
    return np.array(path)


def _stroke(grid: PaintGrid, paths: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Add up thin lines that taper at both ends."""
    rows, columns = grid.shape
    total = np.zeros(rows * columns, np.float32)
    strides = np.abs(paths[1] - paths[0])
    dabs = int(np.ceil(0.8 * strides.max(initial=1) / grid.step))
    weights = (strengths * strides / (dabs * grid.step**2)).astype(np.float32)
    for position in np.arange(0.5, STEPS_PER_FIBRE * dabs).tolist():
        step, part = divmod(position / dabs, 1)
        points = (paths[int(step)] * (1 - part) + paths[int(step) + 1] * part) / grid.step
        x, y = np.clip(points.real, 0, columns - 2), np.clip(points.imag, 0, rows - 2)
        left, top = np.floor(x), np.floor(y)
        pixel = top.astype(np.intp) * columns + left.astype(np.intp)
        weight = weights * float(np.sin(np.pi * position / (STEPS_PER_FIBRE * dabs))) ** 0.6
        for row_offset, row_weight in ((0, weight * (1 + top - y)), (columns, weight * (y - top))):
            np.add.at(total, pixel + row_offset, row_weight * (1 + left - x))
            np.add.at(total, pixel + row_offset + 1, row_weight * (x - left))
    return total.reshape(rows, columns)
