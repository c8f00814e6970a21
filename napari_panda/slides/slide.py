"""The one slide interface. Positions are in µm from the slide's top left corner."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from napari_panda.errors import RefusedError, UnknownSpacingError
from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.fingerprint import fingerprint
from napari_panda.slides.formats import open_source
from napari_panda.slides.source import WHITE, Rgb

if TYPE_CHECKING:
    import dask.array as da

MPP_RANGE = (0.05, 16.0)
LEVEL_TOLERANCE = 1.05  # a level this much coarser than asked for still serves


class Slide:
    """An open whole-slide image. It pickles as its path, and reopens in the other process."""

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        if mpp is not None:
            check_spacing(mpp)
        self.path = path.absolute()
        source = open_source(self.path)
        self._source = BlockReader(source)
        self.levels = self._source.levels
        self.mpp_override = mpp
        self.stated_mpp = source.mpp if _plausible(source.mpp) else None
        self.mpp = mpp or self.stated_mpp

    @cached_property
    def pyramid(self) -> "list[da.Array]":
        """RGB dask arrays, finest first."""
        from napari_panda.slides.pyramid import lazy_pyramid  # grading alone should not pay for importing dask

        return lazy_pyramid(self._source)

    @property
    def known_mpp(self) -> float:
        if self.mpp is None:
            raise UnknownSpacingError(
                f"{self.path.name} does not state its pixel size. Give its µm per pixel: "
                "scans at 20× are usually near 0.5, and at 40× near 0.25."
            )
        return self.mpp

    @property
    def size_um(self) -> tuple[float, float]:
        """Width and height."""
        return self.levels[0].width * self.known_mpp, self.levels[0].height * self.known_mpp

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the slide by sampled content, whatever its name."""
        return fingerprint(self.path, self.levels[0].width, self.levels[0].height)

    def read(self, x: float, y: float, width: int, height: int, mpp: float) -> Rgb:
        """`width` × `height` pixels of `mpp` µm, from the corner (`x`, `y`) in µm. Beyond the slide all is white."""
        usable = [
            i for i, level in enumerate(self.levels) if level.downsample * self.known_mpp <= mpp * LEVEL_TOLERANCE
        ]
        index = max(usable, default=0)
        level_mpp = self.levels[index].downsample * self.known_mpp
        scale = mpp / level_mpp
        left, top = round(x / level_mpp, 6), round(y / level_mpp, 6)
        if math.isclose(scale, 1):
            return self._read_padded(index, round(left), round(top), width, height)
        margin = math.ceil(scale) + 1  # for the resampling filter
        box_x, box_y = math.floor(left) - margin, math.floor(top) - margin
        box = (left - box_x, top - box_y, left - box_x + width * scale, top - box_y + height * scale)
        pixels = self._read_padded(index, box_x, box_y, math.ceil(box[2]) + margin, math.ceil(box[3]) + margin)
        return resample(pixels, width, height, box)

    def _read_padded(self, index: int, x: int, y: int, width: int, height: int) -> Rgb:
        level = self.levels[index]
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, level.width), min(y + height, level.height)
        if (right - left, bottom - top) == (width, height):
            return self._source.read(index, x, y, width, height)
        pixels = np.full((height, width, 3), WHITE, np.uint8)
        if left < right and top < bottom:
            inside = self._source.read(index, left, top, right - left, bottom - top)
            pixels[top - y : bottom - y, left - x : right - x] = inside
        return pixels

    def with_spacing(self, mpp: float | None) -> Self:
        """The same open file at another spacing; None is the file's own."""
        if mpp is not None:
            check_spacing(mpp)
        other = object.__new__(type(self))
        vars(other).update(vars(self), mpp_override=mpp, mpp=mpp or self.stated_mpp)
        return other

    def thumbnail(self, side: int) -> Rgb:
        """At most `side` pixels wide and high. It needs no spacing."""
        level = self.levels[-1]
        image = Image.fromarray(self._source.read(len(self.levels) - 1, 0, 0, level.width, level.height))
        image.thumbnail((side, side))
        return np.asarray(image)

    def forget_pixels(self) -> None:
        """Free what is cached. The slide stays usable."""
        self._source.forget()

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Slide, (self.path, self.mpp_override)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, {self.levels[0].width} × {self.levels[0].height} px, mpp={self.mpp})"


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide's file, or its DICOM or OME-Zarr folder. `mpp`, in µm per pixel, overrides its own spacing."""
    return Slide(Path(path).expanduser(), mpp)


def resample(pixels: Rgb, width: int, height: int, box: tuple[float, float, float, float] | None = None) -> Rgb:
    """The one way that pixels change spacing, in training and in grading."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR, box))


def check_spacing(mpp: float) -> None:
    if not _plausible(mpp):
        raise RefusedError(f"{mpp} µm per pixel is not a slide's spacing. Give {MPP_RANGE[0]} to {MPP_RANGE[1]:g}.")


def _plausible(mpp: float | None) -> bool:
    return mpp is not None and MPP_RANGE[0] <= mpp <= MPP_RANGE[1]
