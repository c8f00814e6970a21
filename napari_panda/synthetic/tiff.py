"""Writing slides and masks as PANDA does: tiled TIFF with one page for each level."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_panda.files import replacing

DOWNSAMPLES = (1, 4, 16)
TILE = 256
MICRONS_PER_CM = 10_000
LOSSLESS: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 3}}


def write_slide(
    path: str | Path,
    image: np.ndarray,
    mpp: float | None,
    *,
    lossless: bool = False,
    description: str = "Synthetic prostate biopsy, not from a patient",
    quality: int = 85,
) -> None:
    """Write an RGB image as a pyramid, in JPEG of the given `quality` unless `lossless`."""
    picture = Image.fromarray(image)
    levels = [np.asarray(picture.reduce(factor))[_whole_pixels(image, factor)] for factor in DOWNSAMPLES]
    codec = LOSSLESS if lossless else {"compression": "jpeg", "compressionargs": {"level": quality}}
    _write_pyramid(Path(path), levels, mpp, description, codec)


def write_mask(path: str | Path, mask: np.ndarray, mpp: float | None) -> None:
    """Write labels as a lossless pyramid, in the first channel of an RGB image."""
    image = np.zeros((*mask.shape, 3), np.uint8)
    image[..., 0] = mask
    levels = [image[::factor, ::factor][_whole_pixels(mask, factor)] for factor in DOWNSAMPLES]
    _write_pyramid(Path(path), levels, mpp, "Synthetic label mask", LOSSLESS)


def _whole_pixels(full: np.ndarray, factor: int) -> tuple[slice, slice]:
    return slice(max(full.shape[0] // factor, 1)), slice(max(full.shape[1] // factor, 1))


def _tiles(level: np.ndarray) -> Iterator[np.ndarray]:
    """Edge tiles repeat their last pixels, since JPEG would smear black padding into the image."""
    for top in range(0, level.shape[0], TILE):
        for left in range(0, level.shape[1], TILE):
            tile = level[top : top + TILE, left : left + TILE]
            yield np.pad(tile, ((0, TILE - tile.shape[0]), (0, TILE - tile.shape[1]), (0, 0)), mode="edge")


def _write_pyramid(
    path: Path, levels: Sequence[np.ndarray], mpp: float | None, description: str, codec: dict[str, Any]
) -> None:
    with replacing(path) as draft, tifffile.TiffWriter(draft) as writer:
        for factor, level in zip(DOWNSAMPLES, levels, strict=True):
            writer.write(
                _tiles(level),
                shape=level.shape,
                dtype=level.dtype,
                photometric="rgb",
                tile=(TILE, TILE),
                subfiletype=0 if factor == 1 else tifffile.FILETYPE.REDUCEDIMAGE,
                resolution=None if mpp is None else (MICRONS_PER_CM / (mpp * factor),) * 2,
                resolutionunit="NONE" if mpp is None else "CENTIMETER",
                description=description.encode() if factor == 1 else None,
                metadata=None,
                maxworkers=1,
                **codec,
            )
