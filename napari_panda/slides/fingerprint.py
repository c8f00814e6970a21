"""Knowing a slide again by its content, whatever its name."""

import hashlib
from pathlib import Path

from napari_panda.slides.readers import dicom
from napari_panda.slides.readers.formats import main_file
from napari_panda.slides.readers.ome_zarr import is_ome_zarr

SAMPLES = 64
SAMPLE_BYTES = 2**14
WHOLLY_HASHED_BYTES = 8 * 2**20


def fingerprint(path: Path, width: int, height: int) -> str:
    if path.is_dir() and is_ome_zarr(path):
        files = _files_in(path)
        digest = hashlib.sha256(repr((width, height, [file.stat().st_size for file in files])).encode())
        for file in files[:: len(files) // SAMPLES + 1]:
            with file.open("rb") as stream:
                digest.update(stream.read(SAMPLE_BYTES))
        return digest.hexdigest()[:24]
    file = main_file(path)
    return _sampled(file, (file.stat().st_size, width, height))


def state_of(path: Path) -> str:
    """Changes when any of a slide's files does. No decoder runs, so a bad slide cannot crash this."""
    files = _files_in(path) if path.is_dir() else [path]
    if path.suffix.lower() == ".mrxs":
        files += _files_in(path.with_suffix(""))
    elif path.suffix.lower() == dicom.SUFFIX:
        files = dicom.dicom_files(path.parent)
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _sampled(path, stamps) if path.is_file() else hashlib.sha256(repr(stamps).encode()).hexdigest()[:24]


def _sampled(path: Path, facts: object) -> str:
    digest, size = hashlib.sha256(repr(facts).encode()), path.stat().st_size
    with path.open("rb") as file:
        for sample in range(SAMPLES):
            file.seek(size * sample // SAMPLES)
            digest.update(file.read(size // SAMPLES + 1 if size <= WHOLLY_HASHED_BYTES else SAMPLE_BYTES))
    return digest.hexdigest()[:24]


def _files_in(folder: Path) -> list[Path]:
    """Without those that file managers leave behind."""
    files = (path for path in folder.rglob("[!.]*") if path.name.lower() not in ("thumbs.db", "desktop.ini"))
    return sorted(filter(Path.is_file, files), key=lambda path: path.parts)
