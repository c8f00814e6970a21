"""Decoding the tiles or strips of a TIFF page, in the colours that they really hold."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from napari_panda.slides.readers.chunks import MAX_CHUNK_PIXELS, Chunks, WholeImage
from napari_panda.slides.readers.problems import damaged, unsupported
from napari_panda.slides.source import check_size

Page = tifffile.TiffPage | tifffile.TiffFrame
ADOBE_MARKER = b"\xff\xd8\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # a last byte says RGB (0) or YCbCr (1)
BRIGHT, NEUTRAL_CHROMA = 170, 14  # of 255
BUSY_BANDS = 3


def page_chunks(path: Path, pages: Sequence[Page], mpp: float | None) -> Chunks:
    """`pages` are one page with all the colours, or a page for each."""
    chunks = TiffChunks(path, pages)
    level: Chunks = chunks
    if not pages[0].aspage().is_tiled and math.prod(chunks.chunk) > MAX_CHUNK_PIXELS:
        shape = chunks.height, chunks.width, chunks.channels
        strips = range(math.ceil(chunks.height / chunks.chunk[1]))
        level = WholeImage(path, shape, chunks.dtype, lambda: np.concatenate([chunks.decode(row, 0) for row in strips]))
    level.mpp = mpp
    return level


def check_page(path: Path, page: tifffile.TiffPage) -> None:
    """Refuses a header whose claims would exhaust a decoder's memory."""
    check_size(path, page.imagewidth, page.imagelength)
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise damaged(path, f"it claims {page.imagewidth:,} × {page.imagelength:,} pixels, and holds fewer")


class TiffChunks(Chunks):
    def __init__(self, path: Path, pages: Sequence[Page]) -> None:
        self._page = page = pages[0].aspage()
        check_page(path, page)
        _check_coding(path, page)
        self.width, self.height, self.dtype = page.imagewidth, page.imagelength, np.dtype(page.dtype)
        self.chunk = (page.tilewidth, page.tilelength) if page.is_tiled else (self.width, page.rowsperstrip)
        self.channels = page.samplesperpixel * len(pages)
        separate = page.samplesperpixel if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE else 1
        shape = separate, math.ceil(self.height / self.chunk[1]), math.ceil(self.width / self.chunk[0])
        # Each has the axes plane, row and column.
        self._offsets, self._sizes = (
            np.concatenate([np.reshape(getattr(one, name)[: math.prod(shape)], shape) for one in pages])
            for name in ("dataoffsets", "databytecounts")
        )
        self._sizes = self._sizes * (self._offsets > 0)
        self._files = [Path(one.parent.filehandle.path) for one in pages for _ in range(separate)]
        self._decode, self._tables = page.decode, page.jpegtables
        self._is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
        self._is_jpeg &= self.channels == 3
        self._cut_at = _cut_at(self._sizes.any(axis=0))
        self.is_empty = not (self._sizes * (self._offsets < page.parent.filehandle.size)).any()

    def stored_share(self, row: int, column: int) -> float:
        if row * self._sizes.shape[2] + column >= self._cut_at:
            return 1  # it should have been, so reading it fails
        return np.count_nonzero(self._sizes[:, row, column]) / len(self._sizes)

    def busiest(self) -> list[tuple[int, int]]:
        sizes = self._sizes[0]
        bands = [band for band in np.array_split(np.arange(sizes.size), BUSY_BANDS) if len(band)]
        largest = sorted((int(band[sizes.flat[band].argmax()]) for band in bands), key=lambda at: -sizes.flat[at])
        return [divmod(at, sizes.shape[1]) for at in largest]

    def decode(self, row: int, column: int) -> NDArray | None:
        if not self.stored_share(row, column):
            return None
        if not self._is_jpeg:
            samples = self._raw(row, column)
        else:
            decode = self._strict_jpeg if self._strict_agrees else self._reference_jpeg
            planes = [decode(stream, self._holds_ycbcr) for stream in self._streams(row, column)]
            if len(planes) == 1:
                return planes[0]
            samples = np.dstack(planes)
        if self._holds_ycbcr:
            return np.asarray(Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB"))
        return samples

    def _streams(self, row: int, column: int) -> list[bytes]:
        streams = []
        for path, offset, size in zip(self._files, self._offsets[:, row, column], self._sizes[:, row, column]):  # noqa: B905
            if not 0 < size <= 16 * math.prod(self.chunk) + 2**20:
                raise ValueError("a tile is absent, or has an impossible size")
            with path.open("rb") as file:  # no handle is shared, by threads or by forks
                file.seek(offset)
                streams.append(file.read(size))
            if len(streams[-1]) < size:
                raise ValueError("the file ends too early")
        return streams

    def _raw(self, row: int, column: int) -> NDArray:
        """The stored samples, without any change of colour space."""
        streams, index = self._streams(row, column), row * self._sizes.shape[2] + column
        if self._is_jpeg:
            planes = [self._reference_jpeg(stream, ycbcr=False) for stream in streams]
        else:
            planes = [self._decode(stream, index, jpegtables=self._tables)[0][0] for stream in streams]  # type: ignore[index]
        return planes[0] if len(planes) == 1 else np.dstack(planes)

    def _reference_jpeg(self, stream: bytes, ycbcr: bool) -> NDArray:
        spaces: dict[str, Any] = {"colorspace": "YCbCr" if ycbcr else "RGB", "outcolorspace": "RGB"}
        height, width = simplejpeg.decode_jpeg_header(stream, strict=False)[:2]
        if width > self.chunk[0] + 16 or height > self.chunk[1] + 16:
            raise ValueError("a tile has the wrong size")
        return imagecodecs.jpeg8_decode(stream, tables=self._tables, **spaces if len(self._files) == 1 else {})

    def _strict_jpeg(self, stream: bytes, ycbcr: bool) -> NDArray:
        """Quicker than the reference, and it notices damage that the reference passes over."""
        colour = len(self._files) == 1
        stream = (ADOBE_MARKER + bytes([ycbcr]) if colour else stream[:2]) + (self._tables or b"")[2:-2] + stream[2:]
        buffer = np.empty((self.chunk[1] + 16) * (self.chunk[0] + 16) * 3, np.uint8)  # refuses a larger claim
        return simplejpeg.decode_jpeg(stream, "RGB" if colour else "GRAY", buffer=buffer, strict=True)

    @cached_property
    def _strict_agrees(self) -> bool:
        """The stream's own markers can overrule the colour space that the quick decoder is told."""
        for place in self.busiest():
            with suppress(Exception):
                stream = self._streams(*place)[0]
                quick, reference = (way(stream, self._holds_ycbcr) for way in (self._strict_jpeg, self._reference_jpeg))
                return bool(np.abs(quick.reshape(reference.shape).astype(np.int16) - reference).mean() < 1)
        return False

    @cached_property
    def _holds_ycbcr(self) -> bool:
        """Tags are often wrong about this, in either direction. Glass tells: it is bright, and has no chroma."""
        tagged = self._page.photometric == PHOTOMETRIC.YCBCR
        decoded_to_rgb = not self._is_jpeg and self._page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS
        if decoded_to_rgb or (self.channels, self.dtype) != (3, np.uint8) or not (tagged or self._is_jpeg):
            return False
        sizes = self._sizes[0]
        simplest = divmod(int(np.where(sizes > 0, sizes, sizes.max() + 1).argmin()), sizes.shape[1])
        for row, column in (simplest, *self.busiest()):
            with suppress(Exception):
                samples = self._raw(row, column)[::4, ::4].reshape(-1, 3).astype(int)
                bright = samples[samples[:, 0] > BRIGHT, 1:]
                as_rgb, as_ycbcr = (bright > BRIGHT).all(axis=1), (abs(bright - 128) <= NEUTRAL_CHROMA).all(axis=1)
                if max(as_rgb.sum(), as_ycbcr.sum()) > len(samples) / 10:
                    return bool(as_ycbcr.sum() > as_rgb.sum())
        return tagged if len(self._files) > 1 or not self._is_jpeg else tagged or self._page.is_jfif


def _cut_at(stored: NDArray[np.bool_]) -> int:
    """Where writing broke off: every tile is there up to the middle of a row, and none after it."""
    count, across = int(stored.sum()), stored.shape[1]
    broken = count % across and stored.size - count > across and stored.ravel()[:count].all()
    return count if broken else stored.size


def _check_coding(path: Path, page: tifffile.TiffPage) -> None:
    if not isinstance(page.compression, COMPRESSION):
        raise damaged(path, f"there is no compression number {page.compression}")
    if page.compression == COMPRESSION.OJPEG or (
        page.compression != COMPRESSION.NONE and page.compression not in tifffile.TIFF.DECOMPRESSORS
    ):
        raise unsupported(path, f"a TIFF with the compression {page.compression.name}")
    subsampled = page.is_subsampled and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    if subsampled or page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        raise unsupported(path, f"a TIFF in the colour space {PHOTOMETRIC(page.photometric).name}", "Save it as RGB.")
