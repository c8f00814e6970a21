"""Vendor formats, through OpenSlide."""

import math
from collections.abc import Mapping
from pathlib import Path

import openslide
from PIL import Image, ImageCms

from napari_panda.errors import SlideError
from napari_panda.slides.colour import on_background
from napari_panda.slides.readers.problems import damaged, unsupported
from napari_panda.slides.source import (
    MICRONS_PER,
    Level,
    PixelSource,
    Rgb,
    check_size,
    exact_downsample,
    square_spacing,
)

BLOCK_SIDES = range(128, 2049)  # tiles of other sizes, such as NDPI's strips, are read in squares
# OpenSlide's words for a sound file that it does not read, and ours.
UNSUPPORTED = {
    "JPEG XR compression": "a CZI with JPEG XR compression",
    "Unrecognized subblock dimension": "a CZI that states focal planes or time points",
    "Bad direction attribute": "a BIF as the Ventana DP 200 writes them",
    "dissimilar main images": "an SCN whose regions differ in spacing",
    "Can't find main image": "an SCN without a bright-field scan, such as a fluorescence one",
}


class OpenSlideSource(PixelSource):
    """Coordinates count from the corner of the scanned bounds, as QuPath's do."""

    def __init__(self, path: Path, spacings: Mapping[tuple[int, int], float] | None = None) -> None:
        """`spacings` has what the file states for the levels of those sizes. OpenSlide goes by their sizes alone."""
        self._path = path
        handle = _open(path)
        self._handle: openslide.OpenSlide | None = handle
        properties = handle.properties
        full = handle.dimensions
        check_size(path, *full)
        self._origin = [int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
        width = int(properties.get("openslide.bounds-width", full[0]))
        height = int(properties.get("openslide.bounds-height", full[1]))
        self._background = "#" + properties.get("openslide.background-color", "ffffff")
        self._steps = handle.level_downsamples
        self.mpp = stated_spacing(properties)
        spacings = spacings or {}
        self.levels = []
        for number, size in enumerate(handle.level_dimensions):
            factor = exact_downsample(full, size)
            bounded = [
                min(side, math.ceil(extent / factor)) for side, extent in zip(size, (width, height), strict=True)
            ]
            across, down = (int(properties.get(f"openslide.level[{number}].tile-{s}", 0)) for s in ("width", "height"))
            block = (across, down) if across in BLOCK_SIDES and down in BLOCK_SIDES else Level.block
            stated = spacings[size] / spacings[full] if {size, full} <= spacings.keys() else factor
            self.levels.append(Level(bounded[0], bounded[1], stated, block))
        try:
            profile = handle.color_profile
        except ImageCms.PyCMSError:  # a damaged one
            profile = None
        self.profile = profile.tobytes() if profile else None

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        # OpenSlide divides the location by its own inexact factor, so that one is multiplied in.
        factor, step = self.levels[level].downsample, self._steps[level]
        left, top = (round((round(o / factor) + at) * step) for o, at in zip(self._origin, (x, y), strict=True))
        try:
            region = self._read_region((left, top), level, (width, height))
        except openslide.OpenSlideError:
            try:  # the fault may have been another thread's, on the handle that both shared
                with _open(self._path) as handle:
                    region = handle.read_region((left, top), level, (width, height))
            except openslide.OpenSlideError as error:
                raise SlideError(f"Part of {self._path.name} cannot be read: {error}") from error
        return on_background(region, self._background)

    def _read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        if (handle := self._handle) is None:
            raise SlideError(f"{self._path.name} has been closed.")
        try:
            return handle.read_region(location, level, size)
        except openslide.OpenSlideError:
            self._handle = _open(self._path)  # after one error a handle fails for good
            raise

    def close(self) -> None:
        self._handle = None  # OpenSlide closes it with its last reader, so a read on another thread ends safely


def vendor_of(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


def stated_spacing(properties: Mapping[str, str]) -> float | None:
    """µm per pixel from the vendor's fields, or else from the TIFF resolution tags."""
    try:
        if "openslide.mpp-x" in properties:
            across = float(properties["openslide.mpp-x"])
            down = float(properties.get("openslide.mpp-y", across))
        else:
            unit = MICRONS_PER[properties["tiff.ResolutionUnit"]]
            across, down = (unit / float(properties[f"tiff.{axis}Resolution"]) for axis in "XY")
    except (KeyError, ValueError, ZeroDivisionError):
        return None
    return square_spacing(across, down)


def _open(path: Path) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError as error:
        if path.suffix.lower() == ".mrxs":
            cause = f"its data is incomplete. Copy the whole folder “{path.stem}” along with it"
        else:
            cause = "it is damaged, or not a whole-slide image in a known format"
        raise SlideError(f"{path.name} cannot be opened: {cause}.") from error
    except openslide.OpenSlideError as error:
        kind = next((kind for words, kind in UNSUPPORTED.items() if words in str(error)), None)
        if kind or "not supported" in str(error) or str(error).startswith("Unsupported"):
            raise unsupported(path, kind or f"a kind of slide that OpenSlide does not read ({error})") from error
        raise damaged(path, error) from error
