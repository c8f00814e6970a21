"""A TIFF's JPEG tiles, decoded directly. They equal OpenSlide's, which takes several times as long."""

from pathlib import Path

import simplejpeg
import tifffile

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
        """None for a box that is not one tile's, and for any irregular tile, on which OpenSlide has the last word."""
        if x % self.width or y % self.height or width > self.width or height > self.height:
            return None
        index = y // self.height * self._across + x // self.width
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
            return simplejpeg.decode_jpeg(stream, strict=True)[:height, :width]
        except (OSError, ValueError, KeyError):
            return None
