"""PNG and JPEG files. Their dots per inch say nothing of a slide, so their spacing is unknown."""

from functools import partial
from pathlib import Path

from PIL import ImageFile, JpegImagePlugin, PngImagePlugin

from napari_panda.errors import SlideError
from napari_panda.slides.arrays import ArraySource, DecodedWhole
from napari_panda.slides.colour import on_background
from napari_panda.slides.source import Rgb, check_size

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
    """`Image.open` would refuse, by a limit for the whole process, sizes that slides have."""
    with path.open("rb") as file:
        kind = PngImagePlugin.PngImageFile if file.read(4) == b"\x89PNG" else JpegImagePlugin.JpegImageFile
    try:
        return kind(path)
    except (SyntaxError, OSError, ValueError) as error:
        raise SlideError(f"{path.name} cannot be opened: it is damaged, or not a PNG or JPEG ({error}).") from error
