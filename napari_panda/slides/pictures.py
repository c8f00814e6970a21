"""PNG and JPEG files. Their dots per inch say nothing of a slide, so their spacing is unknown."""

import warnings
from functools import partial
from pathlib import Path

from PIL import Image, ImageFile

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.arrays import ArraySource, DecodedWhole
from napari_panda.slides.colour import on_background
from napari_panda.slides.source import MOST_PIXELS_AT_ONCE, Rgb, check_size

SUFFIXES = (".png", ".jpg", ".jpeg")


def picture_source(path: Path) -> ArraySource:
    with _open(path) as image:
        check_size(path, *image.size, at_once=True)
        pixels = DecodedWhole((image.height, image.width, 3), "uint8", partial(_decode, path))
        return ArraySource(path, [pixels], "yxc", None, image.info.get("icc_profile"))


def _decode(path: Path) -> Rgb:
    with _open(path) as image:
        return on_background(image)


def _open(path: Path) -> ImageFile.ImageFile:
    if Image.MAX_IMAGE_PIXELS:  # Pillow's limit, which holds for the whole process, is below sizes that slides have
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS_AT_ONCE)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=("PNG", "JPEG"))
    except Image.DecompressionBombError as error:
        limit = f"{MOST_PIXELS_AT_ONCE:,} pixels in one piece"
        raise RefusedError(f"{path.name} claims a size of over {limit}. Save it as a tiled TIFF.") from error
    except (SyntaxError, OSError, ValueError) as error:
        raise SlideError(f"{path.name} cannot be opened: it is damaged, or not a PNG or JPEG.") from error
