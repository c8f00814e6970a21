"""Which reader a file or a folder gets."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import tifffile

from napari_panda.errors import PandaError, SlideError
from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.levels import survey
from napari_panda.slides.readers import dicom, pictures
from napari_panda.slides.readers.ome_zarr import is_ome_zarr, zarr_source
from napari_panda.slides.readers.openslide_source import OpenSlideSource, vendor_of
from napari_panda.slides.readers.problems import UNSUPPORTED_FORMATS, blaming_damage, unsupported
from napari_panda.slides.readers.tiff import needs_vendors_decoder, tiff_source
from napari_panda.slides.source import PixelSource

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
SHARED_SUFFIXES = (*TIFF_SUFFIXES, ".czi", dicom.SUFFIX)  # other kinds of image have them too
VENDOR_SUFFIXES = (".svs", ".avs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide")
SUFFIXES = (*VENDOR_SUFFIXES, *SHARED_SUFFIXES, *UNSUPPORTED_FORMATS)
# The levels of these vendors' files are simply TIFF pages, so either library can read them.
TIFFFILE_FIRST, OPENSLIDE_FIRST = ("generic-tiff", "aperio"), ("philips", "argos", "huron")
TIFF_HEADERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SMALLEST_UNTILED_SLIDE = 8192  # pixels along its longer side


def open_source(path: Path) -> PixelSource:
    if not os.access(path, os.R_OK):
        if os.path.exists(path):  # noqa: PTH110
            raise SlideError(f"{path.name} cannot be opened: you lack permission to read it.", "no_permission")
        raise SlideError(f"{path} does not exist.", "not_found")
    if path.is_dir():
        return zarr_source(path) if is_ome_zarr(path) else open_source(main_file(path))
    if not path.is_file():
        raise SlideError(f"{path} is not a file.", "not_found")
    if (suffix := path.suffix.lower()) in UNSUPPORTED_FORMATS:
        raise unsupported(path, *UNSUPPORTED_FORMATS[suffix])
    if suffix in pictures.SUFFIXES:
        return pictures.picture_source(path)
    first, *others = _readers(path, vendor_of(path))
    try:
        return first(path)
    except SlideError as error:
        for other in others if first is OpenSlideSource or error.reason == "unsupported" else ():
            with suppress(SlideError):
                return other(path)
        raise


def _readers(path: Path, vendor: str | None) -> list[Callable[[Path], PixelSource]]:
    if vendor == "dicom":
        return [partial(OpenSlideSource, spacings=dicom.level_spacings(path))]
    if vendor in OPENSLIDE_FIRST or (vendor == "aperio" and needs_vendors_decoder(path)):
        return [OpenSlideSource, tiff_source]
    if vendor in TIFFFILE_FIRST:
        return [tiff_source, OpenSlideSource]
    with path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_HEADERS or path.suffix.lower() in TIFF_SUFFIXES
    return [tiff_source if is_tiff and vendor is None else OpenSlideSource]


def main_file(path: Path) -> Path:
    """The file that stands for a slide: for DICOM, the largest of its series."""
    if not path.is_dir():
        return dicom.series_of(path)[0] if path.suffix.lower() == dicom.SUFFIX else path
    series = dicom.slide_series(dicom.dicom_files(path))
    if len(series) != 1:
        several = f"{path.name} holds {len(series)} DICOM slides. Name one file of the slide that you want."
        raise SlideError(several if series else f"{path} is a folder, not a slide.", "not_found")
    return series[0][0]


def is_whole_slide(path: Path) -> bool:
    """Whether the viewer's reader should take it. Other microscopy, and plain pictures, are left to other readers."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            return _is_bright_field(path) if is_ome_zarr(path) else vendor_of(main_file(path)) is not None
        if suffix not in SHARED_SUFFIXES:
            return suffix in VENDOR_SUFFIXES  # a damaged one too, so that its error is shown
        vendor = vendor_of(path)
        if suffix in TIFF_SUFFIXES and vendor in (None, "generic-tiff"):
            return _is_slide_tiff(path)
        return vendor is not None
    except (PandaError, OSError):
        return False


def _is_slide_tiff(path: Path) -> bool:
    with blaming_damage(path), tifffile.TiffFile(path) as file:
        page = max((series.keyframe for series in file.series), key=lambda page: page.size)
    if not page.is_tiled and max(page.imagewidth, page.imagelength) < SMALLEST_UNTILED_SLIDE:
        return False
    if page.samplesperpixel > 1 and page.bitspersample == 8:
        open_source(path).close()
        return True
    return _is_bright_field(path)


def _is_bright_field(path: Path) -> bool:
    """Three separate channels may be colours or fluorophores. Glass and tissue are bright, and a dark field is not."""
    with closing(BlockReader(open_source(path))) as reader:
        coarsest = [level for level in reader.levels if level.stored is not None][-1]
        return any((pixels.min(axis=-1) > 100).mean() > 0.25 for _, _, pixels in survey(coarsest, reader.read))
