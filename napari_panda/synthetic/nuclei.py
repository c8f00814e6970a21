"""Placing nuclei and painting their haematoxylin."""

from dataclasses import dataclass

import numpy as np

from napari_panda.synthetic.fields import PaintGrid, ramp, spread_out
from napari_panda.synthetic.glands import Glands
from napari_panda.synthetic.layout import BENIGN_EPITHELIUM, Layout

PIXELS_PER_BATCH = 100_000


@dataclass(frozen=True)
class CellType:
    """Nuclear half-axes in µm, their relative spread, the density of chromatin, and the share with a nucleolus."""

    long: float
    short: float
    spread: float
    density: float
    nucleoli: float = 0.0


SECRETORY = CellType(3.1, 2.5, 0.10, 0.8)
BASAL = CellType(3.4, 1.5, 0.15, 1.05)
SPINDLE = CellType(4.8, 1.3, 0.3, 0.72)
LYMPHOCYTE = CellType(2.3, 2.1, 0.10, 1.35)
TUMOUR = {
    3: CellType(4.0, 3.2, 0.15, 0.72, 0.6),
    4: CellType(4.0, 3.1, 0.16, 0.74, 0.65),
    5: CellType(4.5, 3.5, 0.22, 0.82, 0.6),
}


@dataclass(frozen=True)
class Nuclei:
    cell: CellType
    centres: np.ndarray
    angles: np.ndarray


def epithelial_nuclei(rng: np.random.Generator, layout: Layout, glands: Glands) -> list[Nuclei]:
    grid = layout.grid

    def layer(cell: CellType, kind: int, depth: float, spacing: float, jitter: float, turn: float = 0) -> Nuclei:
        band = grid.points((glands.kind == kind) & (np.abs(glands.depth - depth) < 1.3))
        pixels = grid.index(band)
        band = band + glands.inward[pixels] * (depth - glands.depth[pixels] + rng.normal(0, jitter, len(band)))
        centres = spread_out(rng, band, spacing)
        angles = np.angle(glands.inward[grid.index(centres)]) + rng.normal(turn, 0.22, len(centres))
        return Nuclei(cell, centres, angles)

    def crowd(kind: int, spacing: float) -> Nuclei:
        room = (glands.kind == kind) & (glands.depth > 2.5) & (glands.lumen < -4) & (layout.inside > -5)
        centres = spread_out(rng, grid.scatter(rng, room, spacing**2 / 2.5), spacing)
        return Nuclei(TUMOUR[kind], centres, rng.uniform(0, np.pi, len(centres)))

    return [
        layer(SECRETORY, BENIGN_EPITHELIUM, 8.6, 4.9, 0.6),
        layer(TUMOUR[3], 3, 5.8, 6.6, 1.3),
        crowd(4, 7.8),
        crowd(5, 8.4),
        layer(BASAL, BENIGN_EPITHELIUM, 2.0, 7.5, 0.3, turn=np.pi / 2),
    ]


def stromal_nuclei(rng: np.random.Generator, layout: Layout, glands: Glands, flow: np.ndarray) -> list[Nuclei]:
    grid = layout.grid
    stroma = (glands.depth < -1.5) & (layout.inside > 0)
    inflamed = stroma & (grid.noise(rng, 110) > 1.5)
    spindles = spread_out(rng, grid.scatter(rng, stroma, 470), 7)
    lymphocytes = spread_out(rng, np.append(grid.scatter(rng, stroma, 4500), grid.scatter(rng, inflamed, 220)), 5)
    single_cells = spread_out(rng, grid.scatter(rng, stroma & (glands.kind == 5), 520), 9)
    return [
        Nuclei(cell, centres, flow[grid.index(centres)] + rng.normal(0, 0.15, len(centres)))
        for cell, centres in ((SPINDLE, spindles), (LYMPHOCYTE, lymphocytes), (TUMOUR[5], single_cells))
    ]


def paint_nuclei(rng: np.random.Generator, groups: list[Nuclei], canvas: PaintGrid, grain: np.ndarray) -> np.ndarray:
    """Haematoxylin density of all nuclei, with `grain` as the texture of their chromatin."""
    density = canvas.zeros()
    for group in groups:
        cell, count = group.cell, len(group.centres)
        size = 1 + cell.spread * np.clip(rng.normal(0, 1, count), -2, 2)
        long, short = cell.long * size, cell.short * (0.3 + 0.7 * size) * rng.uniform(0.82, 1.12, count)
        chromatin = cell.density * rng.uniform(0.4, 1.4, count) / size
        nucleolus = rng.random(count) < cell.nucleoli
        traits = np.array(
            [group.centres.real, group.centres.imag, group.angles, long, short, chromatin, nucleolus], np.float32
        )
        traits = np.vstack([traits, rng.uniform(-1, 1, (2, count)).astype(np.float32)])
        reach = int(np.ceil(cell.long * (1 + 2 * cell.spread) / canvas.step + 0.5))
        batch = max(1, PIXELS_PER_BATCH // (2 * reach + 1) ** 2)
        for start in range(0, count, batch):
            _stamp(density, canvas.step, grain, reach, traits[:, start : start + batch, None, None])
    return np.minimum(density, 1.7)


def _stamp(density: np.ndarray, step: float, grain: np.ndarray, reach: int, traits: np.ndarray) -> None:
    x, y, angle, long, short, chromatin, nucleolus, taper, kink = traits
    offsets = np.arange(-reach, reach + 1, dtype=np.float32)
    columns, rows = np.floor(x / step) + offsets, np.floor(y / step) + offsets[:, None]
    right, down = (columns + 0.5) * step - x, (rows + 0.5) * step - y
    along = (right * np.cos(angle) + down * np.sin(angle)) / long
    across = (down * np.cos(angle) - right * np.sin(angle)) / short
    across = across * (1 + 0.2 * taper * np.clip(along, -1, 1)) + 0.22 * kink * np.minimum(along**2, 1)
    radius = np.sqrt(along**2 + across**2)
    dot = ramp(1 - short * np.sqrt((along - 0.3 * taper) ** 2 + (across - 0.3 * kink) ** 2), max(step, 0.5))
    height, width = density.shape
    pixels = np.clip(rows, 0, height - 1).astype(np.intp) * width + np.clip(columns, 0, width - 1).astype(np.intp)
    texture = grain.ravel()[pixels]
    cover = ramp((1 - radius) * short + 0.1 * texture, max(0.8 * step, 0.6))
    # A nucleus with a nucleolus is vesicular: pale within and dark at the rim.
    tone = 1 + 0.2 * texture + (0.15 + 0.5 * nucleolus) * (radius**2 - 0.6)
    np.add.at(density.ravel(), pixels.ravel(), (cover * (chromatin * tone + 0.9 * nucleolus * dot)).ravel())
