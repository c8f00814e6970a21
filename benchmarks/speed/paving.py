"""Very large slides, written in seconds by repeating one real tile."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

import napari_panda as panda
from napari_panda.files import replacing
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.grid import Grid

TILE, MPP, GLASS = 512, 0.5, 244


def pave(path: Path, canvas: tuple[int, int], boxes: Sequence[tuple[int, int, int, int]], real: Path) -> None:
    with panda.open_slide(real) as slide:
        grid = Grid.covering(slide.size_um, TILE * MPP)
        fullest = np.unravel_index(find_tissue(slide).tissue_share(grid).argmax(), grid.shape)
        tissue = Image.fromarray(slide.read(fullest[1] * grid.cell_um, fullest[0] * grid.cell_um, TILE, TILE, MPP))
    paved = np.zeros((canvas[1] + 16, canvas[0] + 16), bool)
    for left, top, right, bottom in boxes:
        paved[top:bottom, left:right] = True

    @cache
    def encoded(pattern: bytes, factor: int) -> bytes:
        marked = (
            np.frombuffer(pattern, bool).reshape(factor, factor).repeat(TILE // factor, 0).repeat(TILE // factor, 1)
        )
        repeated = np.tile(np.asarray(tissue.reduce(factor)), (factor, factor, 1))
        pixels = np.where(marked[..., None], repeated, np.uint8(GLASS))
        return bytes(imagecodecs.jpeg8_encode(pixels, level=85))

    def tiles(factor: int) -> Iterator[bytes]:
        for top in range(0, canvas[1], factor):
            for left in range(0, canvas[0], factor):
                yield encoded(paved[top : top + factor, left : left + factor].tobytes(), factor)

    with replacing(path) as draft, tifffile.TiffWriter(draft, bigtiff=True) as writer:
        for factor in (1, 4, 16):
            writer.write(
                tiles(factor),
                shape=(canvas[1] * TILE // factor, canvas[0] * TILE // factor, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(factor > 1),
                resolution=(10_000 / MPP / factor,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
