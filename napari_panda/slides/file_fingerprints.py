"""The names that release 0.1.0 gave slides, from samples of their files. Its reviews and models refer to them."""

import hashlib
import re
from pathlib import Path

from napari_panda.slides.readers.formats import main_file
from napari_panda.slides.readers.ome_zarr import is_ome_zarr

SAMPLES = 64
SAMPLE_BYTES = 2**14
WHOLLY_HASHED_BYTES = 8 * 2**20
ZARR_FILE = re.compile(r"c?[\d.]+|zarr\.json|METADATA\.ome\.xml")


def file_fingerprints(path: Path, width: int, height: int) -> list[str]:
    """A Zarr folder has a second one, without any notes that have been dropped into it since."""
    if not (path.is_dir() and is_ome_zarr(path)):
        return [_of_file(main_file(path), width, height)]
    shown = (file for file in path.rglob("[!.]*") if file.name.lower() not in ("thumbs.db", "desktop.ini"))
    files = sorted(filter(Path.is_file, shown), key=lambda file: file.parts)
    own = [file for file in files if ZARR_FILE.fullmatch(file.name)]
    return [_of_files(chosen, width, height) for chosen in ([files] if own == files else [files, own])]


def _of_file(path: Path, width: int, height: int) -> str:
    size = path.stat().st_size
    digest = hashlib.sha256(repr((size, width, height)).encode())
    with path.open("rb") as file:
        for sample in range(SAMPLES):
            file.seek(size * sample // SAMPLES)
            digest.update(file.read(size // SAMPLES + 1 if size <= WHOLLY_HASHED_BYTES else SAMPLE_BYTES))
    return digest.hexdigest()[:24]


def _of_files(files: list[Path], width: int, height: int) -> str:
    digest = hashlib.sha256(repr((width, height, [file.stat().st_size for file in files])).encode())
    for file in files[:: len(files) // SAMPLES + 1]:
        with file.open("rb") as stream:
            digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()[:24]
