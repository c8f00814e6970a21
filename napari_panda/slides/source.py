"""What a file format must provide to become a Slide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_panda.errors import RefusedError

Rgb = NDArray[np.uint8]
WHITE = 255
MPP_RANGE = (0.05, 16.0)
LONGEST_SIDE = 1_000_000
MAX_PIXELS = 200 * 10**9
MAX_PIXELS_AT_ONCE = 400 * 10**6  # of an image that can only be decoded whole
SQUARE_PIXEL_TOLERANCE = 0.03
MICRONS_PER = {  # as TIFF, ImageJ, OME and OpenSlide name their units
    name: microns
    for microns, names in {
        1e-3: "nm nanometer",
        1.0: "µm um micron micrometer \\u00B5m",
        1e3: "mm millimeter",
        1e4: "cm centimeter",
        25_400.0: "inch",
        1e6: "m meter",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float  # full-resolution pixels per pixel of this level
    block: tuple[int, int] = (512, 512)  # the width and height that are cheapest to read
    stored: int | None = None  # its number in the source; None for one that is made from `finer`
    finer: "Level | None" = None  # the level that it can be rebuilt from


class PixelSource(Protocol):
    levels: list[Level]  # finest first, at the scales that the file states or else that their sizes imply
    mpp: float | None  # as the file states it, plausible or not
    profile: bytes | None  # ICC
    composed: bool = False  # from other sources, whose levels have been checked

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        """Read a box inside a level, in that level's pixels. Raises SlideError, and stays usable."""

    def busy_places(self) -> Sequence[tuple[float, float]]:
        """A few (x, y) in the finest level that probably show tissue, if that is known without decoding."""
        return ()

    def close(self) -> None: ...


def exact_downsample(full: tuple[int, int], size: tuple[int, int]) -> float:
    """Level sizes are rounded, so their ratio (16.003) only approaches the factor that made them (16)."""
    ratio = max(full) / max(size)
    whole = max(round(ratio), 1)
    for factor in (2 ** round(np.log2(ratio)), whole):
        if all(abs(long / factor - short) <= 1 for long, short in zip(full, size, strict=True)):
            return float(factor)
    return ratio


def square_spacing(across: float, down: float) -> float | None:
    return (across + down) / 2 if math.isclose(across, down, rel_tol=SQUARE_PIXEL_TOLERANCE) else None


def check_size(path: Path, width: int, height: int, at_once: bool = False) -> None:
    limit = MAX_PIXELS_AT_ONCE if at_once else MAX_PIXELS
    if min(width, height) < 1 or max(width, height) > LONGEST_SIDE or width * height > limit:
        advice = "Save it as a tiled TIFF" if at_once else "Its header is probably damaged"
        raise RefusedError(
            f"{path.name} claims a size of {width:,} × {height:,} pixels{' in one piece' * at_once}. "
            f"The limit is {limit:,} pixels, and {LONGEST_SIDE:,} a side. {advice}.",
            "too_large",
        )
