"""A TIFF's JPEG tiles, decoded directly. They equal OpenSlide's, which takes several times as long."""

from itertools import product
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from napari_panda.errors import SlideError
from napari_panda.slides.source import Rgb

# TIFF states the colour space in a tag, so the decoder is told it by an Adobe marker.
MARKERS: dict[int, bytes] = {
    space: b"\xff\xd8\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([transform])
    for transform, space in enumerate((tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR))
}


class JpegTiles:
    def __init__(self, path: Path, page: tifffile.TiffPage) -> None:
        self._path = path
        self._offsets, self._sizes = page.dataoffsets, page.databytecounts
        self._head = MARKERS[page.photometric] + (page.jpegtables or b"")[2:-2]
        self._rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
        self._across = -(-page.imagewidth // page.tilewidth)
        self.width, self.height = page.tilewidth, page.tilelength

    @staticmethod
    def suit(page: tifffile.TiffPage) -> bool:
        layout = page.is_tiled, page.compression, page.planarconfig, page.samplesperpixel, page.bitspersample
        return layout == (True, tifffile.COMPRESSION.JPEG, 1, 3, 8) and page.photometric in MARKERS

    def read(self, x: int, y: int, width: int, height: int) -> Rgb | None:
        """None for a box that starts inside a tile, and for an irregular tile. Raises SlideError for a damaged one."""
        if x % self.width or y % self.height:
            return None
        pixels = np.empty((height, width, 3), np.uint8)
        for top, left in product(range(0, height, self.height), range(0, width, self.width)):
            if (tile := self._tile((y + top) // self.height * self._across + (x + left) // self.width)) is None:
                return None
            if width <= self.width and height <= self.height:
                return tile[:height, :width]
            pixels[top : top + self.height, left : left + self.width] = tile[: height - top, : width - left]
        return pixels

    def _tile(self, index: int) -> Rgb | None:
        if self._sizes[index] > 8 * self.width * self.height:
            return None
        try:
            with self._path.open("rb", buffering=0) as file:  # no handle is shared, by threads or by forks
                file.seek(self._offsets[index])
                stored = file.read(self._sizes[index])
            stream = self._head + stored[2:]
            if not stored.startswith(b"\xff\xd8") or (self._rgb and stored[6:10] == b"JFIF"):
                return None
            if simplejpeg.decode_jpeg_header(stream)[:2] != (self.height, self.width):
                return None
        except (OSError, ValueError, KeyError):
            return None
        try:
            return simplejpeg.decode_jpeg(stream, strict=True)
        except ValueError as error:
            raise SlideError(f"Part of {self._path.name} cannot be read: {error}") from error
