"""TIFF files: checking their headers, and reading those that OpenSlide does not, OME-TIFF and untiled ones."""

import math
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from napari_panda.errors import PandaError, RefusedError, SlideError
from napari_panda.slides.arrays import LARGEST_CHUNK_PIXELS, ArraySource, DecodedWhole
from napari_panda.slides.jpeg_tiles import JpegTiles
from napari_panda.slides.source import MICRONS_PER, check_size, square_spacing

RESOLUTION_UNITS: dict[int, str] = {tifffile.RESUNIT.INCH: "inch", tifffile.RESUNIT.CENTIMETER: "cm"}
MOST_PAGES = 32  # that can be a pyramid's levels


def open_tiff(path: Path) -> tifffile.TiffFile:
    """Refuses a header whose claims would exhaust a decoder's memory."""
    file = None
    try:
        file = tifffile.TiffFile(path)
        for page in first_pages(file):
            _check_page(path, page)
    except Exception as error:  # tifffile raises many kinds on a damaged header
        if file:
            file.close()
        raise error if isinstance(error, PandaError) else damaged(path, error) from None
    return file


def first_pages(file: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    return [page.aspage() for page, _ in zip(file.pages, range(MOST_PAGES), strict=False)] or [file.pages.first]


def tiff_source(path: Path, file: tifffile.TiffFile) -> ArraySource:
    """The file's largest image. The source closes the file."""
    try:
        number, series = max(enumerate(file.series), key=lambda numbered: math.prod(numbered[1].shape))
        page = series.keyframe
        if page.photometric not in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR) and not (
            "C" in series.axes and series.shape[series.axes.index("C")] == 3
        ):
            axes = series.axes.lower().replace("c", "?")  # its channels are not red, green and blue
        else:
            axes = series.axes.lower().replace("s", "c")
        file.filehandle.set_lock(True)
        arrays = [_array(path, level) for level in series.levels]
        tiles = [JpegTiles(path, one.keyframe) if JpegTiles.suit(one.keyframe) else None for one in series.levels]
        return ArraySource(path, arrays, axes, _spacing(file, number, page), page.iccprofile, file.close, tiles)
    except Exception as error:
        file.close()
        raise error if isinstance(error, PandaError) else damaged(path, error) from None


def damaged(path: Path, cause: object) -> SlideError:
    return SlideError(f"{path.name} cannot be opened: it is damaged or incomplete ({cause}).")


def _check_page(path: Path, page: tifffile.TiffPage) -> None:
    check_size(path, page.imagewidth, page.imagelength)
    if page.is_tiled and page.tilewidth * page.tilelength > LARGEST_CHUNK_PIXELS:
        raise RefusedError(f"{path.name} claims tiles of {page.tilewidth:,} × {page.tilelength:,}. The limit is 4,096.")
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise damaged(path, f"it claims {page.imagewidth:,} × {page.imagelength:,} pixels, and holds fewer")


def _array(path: Path, level: tifffile.TiffPageSeries) -> Any:
    import zarr

    page = level.keyframe
    _check_page(path, page)
    if page.is_tiled or page.rowsperstrip * page.imagewidth <= LARGEST_CHUNK_PIXELS:
        return zarr.open_array(level.aszarr(level=0, fillvalue=2**page.bitspersample - 1, maxworkers=1), mode="r")
    check_size(path, page.imagewidth, page.imagelength, at_once=True)
    return DecodedWhole(level.shape, level.dtype, partial(level.asarray, maxworkers=1))


def _spacing(file: tifffile.TiffFile, series: int, page: tifffile.TiffPage) -> float | None:
    try:
        if file.ome_metadata:
            stated = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[series].attrib
            if "PhysicalSizeX" in stated:
                sizes = [f"PhysicalSize{axis}" for axis in "XY"]
                return square_spacing(*(float(stated[s]) * MICRONS_PER[stated.get(f"{s}Unit", "µm")] for s in sizes))
        unit = (file.imagej_metadata or {}).get("unit") or RESOLUTION_UNITS[page.resolutionunit]
        return square_spacing(*(MICRONS_PER[unit] / resolution for resolution in page.resolution))
    except (LookupError, ValueError, ZeroDivisionError, ElementTree.ParseError):
        return None
