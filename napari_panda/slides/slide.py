"""The one slide interface. Positions are in µm from the slide's top left corner."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from napari_panda.errors import RefusedError, UnknownSpacingError
from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.identity import Identity, identify
from napari_panda.slides.readers.formats import open_source
from napari_panda.slides.source import MPP_RANGE, Level, Rgb

if TYPE_CHECKING:
    import dask.array as da


class Slide:
    """An open whole-slide image. It pickles as its path, and reopens in the other process."""

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        if mpp is not None:
            check_spacing(mpp)
        self.path = path.absolute()
        source = open_source(self.path)
        self.reader = BlockReader(source)
        self.width, self.height = source.levels[0].width, source.levels[0].height  # at full resolution, in pixels
        self._identity: list[Identity] = []  # found when first wanted, and shared by its copies at other spacings
        self.mpp_override = mpp
        self.stated_mpp = source.mpp if _plausible(source.mpp) else None
        self.mpp = mpp or self.stated_mpp

    @property
    def levels(self) -> list[Level]:
        return self.reader.levels

    @cached_property
    def pyramid(self) -> "list[da.Array]":
        """RGB dask arrays, finest first."""
        from napari_panda.slides.pyramid import lazy_pyramid  # grading alone should not pay for importing dask

        return lazy_pyramid(self.reader)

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
        return self.width * self.known_mpp, self.height * self.known_mpp

    @property
    def identity(self) -> Identity:
        if not self._identity:
            self._identity.append(identify(self.path, self.reader))
        return self._identity[0]

    @property
    def fingerprint(self) -> str:
        """Identifies the slide by its pixels."""
        return self.identity.fingerprint

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """That, and those by which the files of release 0.1.0 know it."""
        return self.fingerprint, *self.identity.former

    def read(self, x: float, y: float, width: int, height: int, mpp: float) -> Rgb:
        """`width` × `height` pixels of `mpp` µm, from the corner (`x`, `y`) in µm. Beyond the slide all is white."""
        own = self.known_mpp
        return self.reader.read_scaled(x / own, y / own, width, height, mpp / own)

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
        image = Image.fromarray(self.reader.read(level, 0, 0, level.width, level.height))
        image.thumbnail((side, side))
        return np.asarray(image)

    def forget_pixels(self) -> None:
        """Free what is cached. The slide stays usable."""
        self.reader.forget()

    def close(self) -> None:
        self.reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Slide, (self.path, self.mpp_override)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, {self.width} × {self.height} px, mpp={self.mpp})"


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide's file, or its DICOM or OME-Zarr folder. `mpp`, in µm per pixel, overrides its own spacing."""
    return Slide(Path(path).expanduser(), mpp)


def check_spacing(mpp: float) -> None:
    if not _plausible(mpp):
        raise RefusedError(f"{mpp} µm per pixel is not a slide's spacing. Give {MPP_RANGE[0]} to {MPP_RANGE[1]:g}.")


def _plausible(mpp: float | None) -> bool:
    return mpp is not None and MPP_RANGE[0] <= mpp <= MPP_RANGE[1]
