"""The images in a TIFF file, with their levels: plain and tiled TIFF, OME-TIFF, ImageJ's, and Aperio's SVS."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import tifffile

from napari_panda.slides.readers.chunks import ChunkedSource, check_single_image
from napari_panda.slides.readers.ome import OmeImage, ome_images
from napari_panda.slides.readers.problems import blaming_damage, damaged, not_rgb
from napari_panda.slides.readers.tiff_page import Page, page_chunks
from napari_panda.slides.regions import MAX_REGIONS, StoredImage, whole_slide
from napari_panda.slides.source import MICRONS_PER, PixelSource, square_spacing

RESOLUTION_UNITS: dict[int, str] = {tifffile.RESUNIT.INCH: "inch", tifffile.RESUNIT.CENTIMETER: "cm"}
MAX_PAGES = 16 * MAX_REGIONS
UNFINISHED = "it holds no pixels, so writing or copying it did not finish"
APERIO_YCBCR_JPEG_2000 = 33003


@dataclass
class _Image:
    levels: list[list[Page]]  # each is one page with all the colours, or a page for each
    facts: OmeImage = field(default_factory=OmeImage)
    stack: int = 1  # of focal planes or times

    @property
    def page(self) -> tifffile.TiffPage:
        return self.levels[0][0].aspage()


def tiff_source(path: Path) -> PixelSource:
    with blaming_damage(path), tifffile.TiffFile(path) as file:
        if not file.pages or not file.pages.first.imagewidth:
            raise damaged(path, UNFINISHED)
        if file.pages.first.is_svs and file.pages.first.is_tiled and not file.is_ome:
            images = [_aperio_image(file)]
        else:
            described = ome_images(file.ome_metadata)
            declares_series = file.is_ome or file.is_imagej or file.is_shaped
            images = list(_series_images(file) if declares_series else _page_images(file))
            for image in images:
                size = image.page.imagewidth, image.page.imagelength
                if facts := next((facts for facts in described if facts.size == size), None):
                    image.facts = facts
                    described.remove(facts)
        return whole_slide(path, [_stored_image(path, file, image) for image in images])


def needs_vendors_decoder(path: Path) -> bool:
    """Aperio's JPEG 2000 can hold YCbCr without saying so, which only OpenSlide allows for."""
    with blaming_damage(path), tifffile.TiffFile(path) as file:
        return file.pages.first.compression == APERIO_YCBCR_JPEG_2000 and not file.is_ome


def _series_images(file: tifffile.TiffFile) -> Iterator[_Image]:
    """For files whose description says how their pages belong together."""
    if any(series.kind == "generic" for series in file.series):  # that description could not be followed
        yield from _page_images(file)
        return
    for series in islice(file.series, MAX_PAGES):
        sizes = dict(zip(series.axes, series.shape, strict=True))
        planes = len(series) if series.keyframe.samplesperpixel == 1 and (len(series) == 3 or "C" in sizes) else 1
        levels = [list(islice(level, planes)) for level in series.levels]
        if any(page is None for page in levels[0]):
            raise ValueError("one of its files or pages is missing")
        image = _Image([level for level in levels if None not in level])  # type: ignore[misc]
        image.stack = math.prod(size for axis, size in sizes.items() if axis not in "YXS") // planes
        if len(levels) == 1:
            image.levels += _sub_levels(image.levels[0])
        yield image


def _page_images(file: tifffile.TiffFile) -> list[_Image]:
    """A page that is marked as reduced is a level of the image before it."""
    images: list[_Image] = []
    pages = [page.aspage() for page in islice(file.pages, MAX_PAGES)]
    for (_, samples, reduced), run in groupby(pages, lambda page: (page.shape, page.samplesperpixel, page.is_reduced)):
        alike: list[Page] = list(run)
        for planes in [alike] if samples == 1 else [[page] for page in alike]:
            page = planes[0].aspage()
            if not (reduced and images) or images[-1].page.imagewidth < page.imagewidth:
                images.append(_Image([planes, *_sub_levels(planes)]))
            elif page.is_tiled == images[-1].page.is_tiled:
                images[-1].levels.append(planes)
    return [image for image in images if not image.page.is_reduced] or images


def _aperio_image(file: tifffile.TiffFile) -> _Image:
    """Its levels are the tiled pages. The others are photographs, and a size that recurs is another focal plane."""
    pages = [page.aspage() for page in islice(file.pages, MAX_PAGES)]
    levels: dict[int, Page] = {page.imagewidth: page for page in reversed(pages) if page.is_tiled}
    stated = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", pages[0].description)
    facts = OmeImage(mpp=float(stated[1].replace(",", ".")) if stated else None)
    return _Image([[levels[width]] for width in sorted(levels, reverse=True)], facts)


def _sub_levels(planes: Sequence[Page]) -> list[list[Page]]:
    """The levels that hang below a page, as its SubIFDs."""
    chains = [islice(plane.aspage().pages or (), 32) for plane in planes]
    return [list(level) for level in zip(*chains, strict=False)]


def _stored_image(path: Path, file: tifffile.TiffFile, image: _Image) -> StoredImage:
    page, facts = image.page, image.facts
    unit = MICRONS_PER.get((file.imagej_metadata or {}).get("unit", ""))
    facts = replace(facts, mpp=facts.mpp or _spacing(page, unit))
    description = page.description.rsplit("\n", 1)[-1] if len(page.description) < 200 else ""
    name = facts.name or str(page.tags.valueof("PageName") or description)
    opener = partial(_source, path, replace(image, facts=facts), unit)
    position = facts.position or _position(page)
    return StoredImage(opener, page.imagewidth, page.imagelength, facts.mpp, name, position, page.is_tiled)


def _source(path: Path, image: _Image, unit: float | None) -> ChunkedSource:
    page, facts = image.page, image.facts
    channels = page.samplesperpixel * len(image.levels[0])
    if channels != 3 and (channels, page.photometric) != (4, tifffile.PHOTOMETRIC.RGB) and page.photometric < 3:
        raise not_rgb(path, channels)
    check_single_image(path, image.stack)
    levels = sorted(image.levels, key=lambda planes: -planes[0].aspage().imagewidth)
    usable = [planes for planes in levels if planes[0].aspage().samplesperpixel * len(planes) == channels]
    chunks = [page_chunks(path, planes, _spacing(planes[0].aspage(), unit)) for planes in usable]
    if getattr(chunks[0], "is_empty", False):
        raise damaged(path, UNFINISHED)
    return ChunkedSource(path, chunks, facts.mpp, page.iccprofile, facts.bits or page.bitspersample, facts.order)


def _spacing(page: tifffile.TiffPage, unit: float | None) -> float | None:
    """From the resolution tags. `unit`, in µm, is the one that ImageJ states elsewhere."""
    try:
        unit = unit or MICRONS_PER[RESOLUTION_UNITS[page.resolutionunit]]
        return square_spacing(*(unit / resolution for resolution in page.resolution))
    except (LookupError, ValueError, TypeError, ZeroDivisionError):
        return None


def _position(page: tifffile.TiffPage) -> tuple[float, float] | None:
    try:
        unit = MICRONS_PER[RESOLUTION_UNITS[page.resolutionunit]]
        x, y = (unit * page.tags[name].value[0] / page.tags[name].value[1] for name in ("XPosition", "YPosition"))
    except (LookupError, TypeError, ZeroDivisionError):
        return None
    return x, y
