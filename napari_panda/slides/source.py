"""What a file format must provide to become a Slide."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
WHITE = 255


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float  # full-resolution pixels per pixel of this level


class PixelSource(Protocol):
    levels: list[Level]  # finest first
    mpp: float | None  # as the file states it, plausible or not

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        """Read a box inside a level, in that level's pixels. Raises SlideError, and stays usable."""

    def close(self) -> None: ...


def exact_downsample(full: tuple[int, int], size: tuple[int, int]) -> float:
    """Level sizes are rounded, so their ratio (16.003) only approaches the factor that made them (16)."""
    ratio = max(full) / max(size)
    whole = round(ratio)
    for factor in (2 ** round(np.log2(ratio)), whole):
        if all(abs(long / factor - short) <= 1 for long, short in zip(full, size, strict=True)):
            return float(factor)
    return ratio
