"""Vendor formats, through OpenSlide."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from napari_panda.errors import SlideError
from napari_panda.slides.source import Level, Rgb, exact_downsample

MICRONS_PER_UNIT = {"centimeter": 10_000.0, "inch": 25_400.0}
SQUARE_PIXEL_TOLERANCE = 0.03


class OpenSlideSource:
    """Coordinates count from the corner of the scanned bounds, as QuPath's do."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = _open(path)
        properties = self._handle.properties
        full = self._handle.dimensions
        self._origin = [int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
        width = int(properties.get("openslide.bounds-width", full[0]))
        height = int(properties.get("openslide.bounds-height", full[1]))
        self._background = "#" + properties.get("openslide.background-color", "ffffff")
        self._steps = self._handle.level_downsamples
        self.mpp = stated_spacing(properties)
        self.levels = []
        for size in self._handle.level_dimensions:
            factor = exact_downsample(full, size)
            bounded = [
                min(side, math.ceil(extent / factor)) for side, extent in zip(size, (width, height), strict=True)
            ]
            self.levels.append(Level(bounded[0], bounded[1], factor))

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        # OpenSlide divides the location by its own inexact factor, so that one is multiplied in.
        factor, step = self.levels[level].downsample, self._steps[level]
        left, top = (round((round(o / factor) + at) * step) for o, at in zip(self._origin, (x, y), strict=True))
        try:
            region = self._read_region((left, top), level, (width, height))
        except openslide.OpenSlideError:
            try:  # the fault may have been another thread's, on the handle that both shared
                region = _open(self._path).read_region((left, top), level, (width, height))
            except openslide.OpenSlideError as error:
                raise SlideError(f"Part of {self._path.name} cannot be read: {error}") from error
        canvas = Image.new("RGB", region.size, self._background)
        canvas.paste(region, mask=region)
        return np.asarray(canvas)

    def _read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        try:
            return self._handle.read_region(location, level, size)
        except openslide.OpenSlideError:
            self._handle = _open(self._path)  # after one error a handle fails for good
            raise

    def close(self) -> None:
        self._handle.close()


def recognises(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) is not None


def stated_spacing(properties: Mapping[str, str]) -> float | None:
    """µm per pixel from the vendor's fields, or else from the TIFF resolution tags."""
    try:
        if "openslide.mpp-x" in properties:
            across = float(properties["openslide.mpp-x"])
            down = float(properties.get("openslide.mpp-y", across))
        else:
            unit = MICRONS_PER_UNIT[properties["tiff.ResolutionUnit"]]
            across, down = (unit / float(properties[f"tiff.{axis}Resolution"]) for axis in "XY")
    except (KeyError, ValueError, ZeroDivisionError):
        return None
    return (across + down) / 2 if math.isclose(across, down, rel_tol=SQUARE_PIXEL_TOLERANCE) else None


def _open(path: Path) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError as error:
        if path.suffix.lower() == ".mrxs":
            cause = f"its data is incomplete. Copy the whole folder “{path.stem}” along with it"
        else:
            cause = "it is damaged, or not a tiled whole-slide image in a known format"
        raise SlideError(f"{path.name} cannot be opened: {cause}.") from error
    except openslide.OpenSlideError as error:
        raise SlideError(f"{path.name} cannot be opened: it is damaged or incomplete ({error}).") from error
