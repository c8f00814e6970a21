"""Staining a straight core: densities of haematoxylin and eosin, turned into colour by the Beer-Lambert law."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_panda.synthetic.fields import PaintGrid, blur, ramp
from napari_panda.synthetic.glands import Glands, grow_glands
from napari_panda.synthetic.layout import BACKGROUND, STROMA, Layout
from napari_panda.synthetic.nuclei import Nuclei, epithelial_nuclei, paint_nuclei, stromal_nuclei
from napari_panda.synthetic.stroma import fibre_flow, paint_stroma

GLASS = (246, 245, 246)
OPTICAL_BLUR_UM = 0.34
# Optical density in red, green and blue, and its change at stain = 1.
HAEMATOXYLIN, HAEMATOXYLIN_SHIFT = np.array([0.72, 1.08, 0.59]), np.array([0.16, 0.04, -0.1])
EOSIN, EOSIN_SHIFT = np.array([0.05, 0.74, 0.42]), np.array([0.04, -0.04, -0.14])
# Densities in cytoplasm, indexed by mask value.
CYTOPLASM_HAEMATOXYLIN = np.array([0, 0, 0.10, 0.19, 0.19, 0.20], np.float32)
CYTOPLASM_EOSIN = np.array([0, 0, 0.26, 0.35, 0.34, 0.37], np.float32)


@dataclass(frozen=True)
class StraightCore:
    grid: PaintGrid
    image: np.ndarray
    mask: np.ndarray
    regions: np.ndarray


def paint_core(rng: np.random.Generator, layout: Layout, step: float, stain: float) -> StraightCore:
    grid = layout.grid
    canvas = PaintGrid(grid.length, grid.width, step)
    glands = grow_glands(rng, layout)
    flow = fibre_flow(rng, layout, glands)
    lining = epithelial_nuclei(rng, layout, glands)
    grain, mottle = canvas.noise(rng, 1.2), canvas.noise(rng, 3.3)
    inside, depth, lumen, secretion = (
        canvas.resample(field, grid.step) for field in (layout.inside, glands.depth, glands.lumen, glands.secretion)
    )
    inside, lumen = inside + 1.3 * mottle, lumen + 0.9 * mottle
    softness = max(step, 0.8)

    haematoxylin, eosin = paint_stroma(rng, layout, glands, flow, canvas)
    retraction = canvas.resample(_retraction(rng, layout, glands), grid.step)
    intact = 1 - 0.85 * ramp(depth + retraction, softness) * np.clip(retraction, 0, 1)
    epithelium, empty = ramp(depth, softness), ramp(lumen, 2 * softness)
    texture = _cell_texture(rng, lining, canvas) * (1 + 0.19 * grain + 0.16 * mottle)
    for density, cytoplasm in ((haematoxylin, CYTOPLASM_HAEMATOXYLIN), (eosin, CYTOPLASM_EOSIN)):
        tint = canvas.resample(cytoplasm[glands.kind] * (1 + 0.13 * grid.noise(rng, 70)), grid.step)
        density *= intact * (1 + 0.11 * grain + 0.07 * mottle)
        density += epithelium * (tint * texture * (1 - empty) - density)
    eosin += ramp(secretion + 1.6 * mottle, 4.0) * empty * (0.42 + 0.08 * grain)
    _add_corpora(haematoxylin, eosin, canvas.resample(glands.corpora, grid.step), softness)

    nuclei = paint_nuclei(rng, lining + stromal_nuclei(rng, layout, glands, flow), canvas, grain)
    section = np.clip(inside / softness, 0, 1) * canvas.resample(1 + 0.05 * grid.noise(rng, 380), grid.step)
    image = _transmit((haematoxylin + nuclei) * section, eosin * section, step, stain)

    kind, zones = (canvas.resample(field, grid.step, Image.Resampling.NEAREST) for field in (glands.kind, layout.zones))
    mask = np.where((depth > 0) & (lumen < 0), kind, STROMA)
    return StraightCore(canvas, image, np.where(inside > 0, mask, BACKGROUND), np.where(inside > 0, zones, BACKGROUND))


def _retraction(rng: np.random.Generator, layout: Layout, glands: Glands) -> np.ndarray:
    """Width in µm of the cleft that opens here and there between tumour and stroma."""
    return np.clip(1.8 * layout.grid.noise(rng, 40) - 0.3, 0, 3) * (glands.kind >= 3)


def _cell_texture(rng: np.random.Generator, lining: list[Nuclei], canvas: PaintGrid) -> np.ndarray:
    """Relative density of cytoplasm: each cell has its own, and the membranes between cells are darker."""
    centres = np.concatenate([group.centres for group in lining[:-1]])
    tones = np.clip(rng.normal(0.94, 0.17, len(centres)), 0.4, 1.4)
    coarse = PaintGrid(canvas.length, canvas.width, max(1.6 * canvas.step, 0.6))
    seeds = coarse.zeros()
    seeds[coarse.index(centres)] = tones
    if not len(centres):
        return canvas.zeros() + 1
    cells = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]
    membranes = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    return canvas.resample(cells + membranes * np.float32(0.42 / max(coarse.step, 1)), coarse.step)


def _add_corpora(haematoxylin: np.ndarray, eosin: np.ndarray, depth: np.ndarray, softness: float) -> None:
    within = depth > -softness
    laminae = ramp(depth[within], softness) * (1 + 0.13 * np.sin(depth[within] * 1.1) + 0.1 * np.sin(depth[within] / 2))
    haematoxylin[within] = 0.13 * laminae
    eosin[within] = 0.6 * laminae


def _transmit(haematoxylin: np.ndarray, eosin: np.ndarray, step: float, stain: float) -> np.ndarray:
    haematoxylin, eosin = (blur(np.maximum(density, 0), OPTICAL_BLUR_UM / step) for density in (haematoxylin, eosin))
    blues, pinks = (HAEMATOXYLIN + stain * HAEMATOXYLIN_SHIFT).tolist(), (EOSIN + stain * EOSIN_SHIFT).tolist()
    channels = [
        (glass * np.exp(-blue * haematoxylin - pink * eosin) + 0.5).astype(np.uint8)
        for glass, blue, pink in zip(GLASS, blues, pinks, strict=True)
    ]
    return np.stack(channels, axis=-1)
