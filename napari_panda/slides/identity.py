"""Knowing a slide again by its pixels, whatever its name, its label or the files around it."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_panda.errors import SlideError
from napari_panda.files import write_text
from napari_panda.settings import cache_folder
from napari_panda.slides.blocks import THREADS, BlockReader
from napari_panda.slides.file_fingerprints import file_fingerprints
from napari_panda.slides.readers import dicom
from napari_panda.slides.regions import RegionsSource

# Stored reviews are named by the result, so neither these figures nor the hashing below may ever change.
HASHED_PIXELS, CELL_PX = 2048**2, 256


class Placement(NamedTuple):
    """Where an image lies in the slide: its corner, and the slide's pixels for each of its own."""

    x: int = 0
    y: int = 0
    scale: float = 1.0


class Identity(NamedTuple):
    fingerprint: str
    # The names that release 0.1.0 gave it. That showed one image of a file, so each comes with that image's place.
    former: dict[str, Placement]


def identify(path: Path, reader: BlockReader) -> Identity:
    """Cached for as long as the slide's files are untouched, since a slide without coarse levels is decoded in full."""
    try:
        cached = cache_folder() / "identities" / state_of(path)
        with suppress(OSError, ValueError, TypeError, AttributeError):
            fingerprint, former = json.loads(cached.read_bytes())
            return Identity(fingerprint, {name: Placement(*place) for name, place in former.items()})
        regions = reader.source.regions if isinstance(reader.source, RegionsSource) else []
        images = [(one.reader, Placement(one.x, one.y, one.scale)) for one in regions] or [(reader, Placement())]
        former = {
            name: place
            for image, place in reversed(images)  # of images with one size, it showed the first
            for name in file_fingerprints(path, image.source.levels[0].width, image.source.levels[0].height)
        }
    except OSError as error:
        raise SlideError(f"{path.name} cannot be read: {error.strerror}.", "not_found") from error
    digests, whole = zip(*(_pixel_digest(image) for image, _ in images), strict=True)
    # Two damaged slides may have no readable pixel to tell them apart.
    identity = Identity(_digest([digests, None if all(whole) else min(former)]), former)
    if all(whole):
        with suppress(OSError):
            write_text(cached, json.dumps(identity), durable=False)
    return identity


def state_of(path: Path) -> str:
    """Changes when any of a slide's files does. No decoder runs, so a bad slide cannot crash this."""
    files = [path]
    if path.suffix.lower() == dicom.SUFFIX:
        files = dicom.dicom_files(path.parent)
    elif path.is_dir() or path.suffix.lower() == ".mrxs":
        folder = path if path.is_dir() else path.with_suffix("")
        files = [path] * path.is_file() + sorted(filter(Path.is_file, folder.rglob("*")))
        files = [file for file in files if "napari-panda-reviews" not in file.parts[len(folder.parts) :]]
    facts = [(str(file), file.stat()) for file in files]
    return _digest([(name, one.st_size, one.st_mtime_ns, one.st_ctime_ns, one.st_ino) for name, one in facts])


def _pixel_digest(reader: BlockReader) -> tuple[str, bool]:
    """Of every pixel of the finest level that is small enough, or else of the coarsest; and whether all were read."""
    levels = reader.source.levels
    small = [number for number, level in enumerate(levels) if level.width * level.height <= HASHED_PIXELS]
    for number in range(min(small, default=len(levels) - 1), -1, -1):
        cells = _cell_digests(reader, number)
        if len(set(cells) - {None}) > 1 or number == 0:  # a level that is blank all over tells nothing
            break
    return _digest([levels[0].width, levels[0].height, cells]), None not in cells


def _cell_digests(reader: BlockReader, number: int) -> list[str | None]:
    """Cells of a fixed size, so that the way in which the file cuts its tiles does not matter."""
    level = reader.source.levels[number]
    across, down = (-(-side // CELL_PX) * CELL_PX for side in level.block)

    def read(corner: tuple[int, int]) -> dict[tuple[int, int], str | None]:
        y, x = corner
        width, height = min(across, level.width - x), min(down, level.height - y)
        cells = list(product(range(0, height, CELL_PX), range(0, width, CELL_PX)))
        try:
            pixels = reader.read_stored(number, x, y, width, height)
        except SlideError:
            return {(y + top, x + left): None for top, left in cells}
        return {(y + top, x + left): _cell_digest(pixels[top:, left:][:CELL_PX, :CELL_PX]) for top, left in cells}

    with ThreadPoolExecutor(THREADS) as threads:
        blocks = threads.map(read, product(range(0, level.height, down), range(0, level.width, across)))
        return [digest for _, digest in sorted(cell for block in blocks for cell in block.items())]


def _cell_digest(pixels: np.ndarray) -> str:
    """A cell of one value is named by that value, whatever its size."""
    pixels = np.ascontiguousarray(pixels)
    return str(pixels.flat[0]) if pixels.min() == pixels.max() else hashlib.sha256(pixels.data).hexdigest()[:16]


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]
