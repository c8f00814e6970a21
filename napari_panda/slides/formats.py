"""Which reader a file or a folder gets."""

import os
from contextlib import closing
from pathlib import Path

from napari_panda.errors import PandaError, SlideError
from napari_panda.slides import dicom, pictures
from napari_panda.slides.arrays import check_rgb
from napari_panda.slides.jpeg_tiles import JpegTiles
from napari_panda.slides.ome_zarr import is_ome_zarr, zarr_source
from napari_panda.slides.openslide_source import OpenSlideSource, vendor_of
from napari_panda.slides.source import PixelSource
from napari_panda.slides.tiff import first_pages, open_tiff, tiff_source

TIFF_SUFFIXES = (".tif", ".tiff", ".btf")
SHARED_SUFFIXES = (*TIFF_SUFFIXES, ".czi", dicom.SUFFIX)  # other kinds of image have them too
SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", *SHARED_SUFFIXES)
PLAIN_TIFF_VENDORS = ("generic-tiff", "aperio")  # whose levels are simply the file's pages
SMALLEST_UNTILED_SLIDE = 8192  # pixels along its longer side


def open_source(path: Path) -> PixelSource:
    if not os.access(path, os.R_OK):
        lacking = f"{path.name} cannot be opened: you lack permission to read it."
        raise SlideError(lacking if os.path.exists(path) else f"{path} does not exist.")  # noqa: PTH110
    if path.is_dir():
        return zarr_source(path) if is_ome_zarr(path) else OpenSlideSource(main_file(path))
    if not path.is_file():
        raise SlideError(f"{path} is not a file.")
    if path.suffix.lower() in pictures.SUFFIXES:
        return pictures.picture_source(path)
    vendor = vendor_of(path)
    if vendor not in PLAIN_TIFF_VENDORS and (vendor or path.suffix.lower() not in TIFF_SUFFIXES):
        return OpenSlideSource(path)
    file = open_tiff(path)
    if vendor is None or file.is_ome:
        return tiff_source(path, file)
    with file:
        pages = filter(JpegTiles.suit, reversed(first_pages(file)))
        return OpenSlideSource(path, {(page.imagewidth, page.imagelength): JpegTiles(path, page) for page in pages})


def main_file(path: Path) -> Path:
    """The file that stands for a slide: for DICOM, the largest of its series."""
    if not path.is_dir():
        return dicom.series_of(path)[0] if path.suffix.lower() == dicom.SUFFIX else path
    series = dicom.slide_series(dicom.dicom_files(path))
    if len(series) != 1:
        several = f"{path.name} holds {len(series)} DICOM slides. Name one file of the slide that you want."
        raise SlideError(several if series else f"{path} is a folder, not a slide.")
    return series[0][0]


def is_whole_slide(path: Path) -> bool:
    """Whether the viewer's reader should take it. Other microscopy, and plain pictures, are left to other readers."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            if not is_ome_zarr(path):
                return vendor_of(main_file(path)) is not None
            with closing(zarr_source(path)) as source:
                return _is_bright_field(source)
        if suffix not in SHARED_SUFFIXES:
            return suffix in SUFFIXES  # a damaged one too, so that its error is shown
        vendor = vendor_of(path)
        if suffix in TIFF_SUFFIXES and vendor in (None, "generic-tiff"):
            return _is_slide_tiff(path)
        return vendor is not None
    except (PandaError, OSError):
        return False


def _is_slide_tiff(path: Path) -> bool:
    with open_tiff(path) as file:
        page = file.pages.first
        if not page.is_tiled and max(page.imagewidth, page.imagelength) < SMALLEST_UNTILED_SLIDE:
            return False
        if page.samplesperpixel == 1:
            return file.is_ome and _is_bright_field(tiff_source(path, file))
        series = file.series[0]
        check_rgb(path, series.shape, series.axes.lower().replace("s", "c"), series.dtype)
        return page.bitspersample == 8


def _is_bright_field(source: PixelSource) -> bool:
    """Three separate channels may be colours or fluorophores. Glass and tissue are bright, and a dark field is not."""
    level, size = len(source.levels) - 1, source.levels[-1]
    width, height = min(size.width, 512), min(size.height, 512)
    return bool(source.read(level, (size.width - width) // 2, (size.height - height) // 2, width, height).mean() > 80)
