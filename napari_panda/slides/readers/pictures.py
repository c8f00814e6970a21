"""PNG and JPEG files. Their dots per inch say nothing of a slide, so their spacing is unknown.

They are not opened with `PIL.Image.open`, whose limit on size is too low and can only be raised for the whole process.
"""

import re
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from napari_panda.errors import SlideError
from napari_panda.slides.readers.chunks import ChunkedSource, WholeImage

SUFFIXES = (".png", ".jpg", ".jpeg")
HEADER_BYTES = 2**24
ICC_SEGMENT = re.compile(rb"\xff\xe2(..)ICC_PROFILE\0..", re.DOTALL)  # with its length, and which of how many it is


def picture_source(path: Path) -> ChunkedSource:
    try:
        with path.open("rb") as file:
            head = file.read(HEADER_BYTES)
        return _png_source(path) if imagecodecs.png_check(head) else _jpeg_source(path, head)
    except (SyntaxError, OSError, ValueError, KeyError) as error:
        raise SlideError(f"{path.name} cannot be opened: it is damaged, or not a PNG or JPEG.") from error


def _png_source(path: Path) -> ChunkedSource:
    def decode() -> NDArray:
        samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        return samples if samples.shape[2] > 2 else samples[..., [0, 0, 0, 1][: samples.shape[2] + 2]]

    with PngImageFile(path) as header:
        dtype = np.dtype(np.uint16 if "16" in str(header.tile[0].args) else np.uint8)
        pixels = WholeImage(path, (header.height, header.width, 3), dtype, decode)
        return ChunkedSource(path, [pixels], None, header.info.get("icc_profile"))


def _jpeg_source(path: Path, head: bytes) -> ChunkedSource:
    height, width = simplejpeg.decode_jpeg_header(head, strict=False)[:2]
    shape = height, width, 3
    pixels = WholeImage(path, shape, np.dtype(np.uint8), lambda: simplejpeg.decode_jpeg(path.read_bytes()))
    parts = (head[found.end() : found.start(1) + int.from_bytes(found[1])] for found in ICC_SEGMENT.finditer(head))
    return ChunkedSource(path, [pixels], None, b"".join(parts))
