"""Finding slide files, and naming them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from os.path import abspath
from pathlib import Path

from napari_panda.slides.readers import dicom, pictures
from napari_panda.slides.readers.formats import SUFFIXES, main_file
from napari_panda.slides.readers.ome_zarr import is_ome_zarr
from napari_panda.text import printable_line

SKIPPED_FOLDERS = (
    "System Volume Information",
    "lost+found",
    "__MACOSX",
    "napari-panda-reviews",
    "napari-panda-results",
)


def find_slides(paths: Iterable[Path], with_pictures: bool = False) -> list[Path]:
    """Folders are searched at every depth. Any other path is kept, so that opening it can say what is wrong.

    PNG and JPEG files beside slides are usually thumbnails, so they count only where asked for, or where there is
    nothing else, and never under a slide's own name.
    """
    found: dict[str, Path] = {}
    for path in map(tidy_path, paths):
        if not path.is_dir():
            found.setdefault(os.path.realpath(main_file(path) if path.is_file() else path), path)
            continue
        within = sorted(_walk(path))
        names = tuple(slide_name(slide) for slide in within if not _is_picture(slide))
        for slide in within:
            if not _is_picture(slide) or not names or (with_pictures and not _is_companion(slide, names)):
                found.setdefault(os.path.realpath(slide), slide)
    return list(found.values())


def slide_name(path: Path) -> str:
    """A file's stem. A DICOM folder has no suffix, though its name may hold dots."""
    return printable_line(path.stem if path.suffix.lower() in (*SUFFIXES, *pictures.SUFFIXES, ".zarr") else path.name)


def tidy_path(path: Path) -> Path:
    """Absolute and without "..". Unlike `resolve`, it keeps a link's own name."""
    return Path(abspath(path.expanduser()))  # noqa: PTH100


def image_ids(paths: list[Path], taken: Mapping[Path, str] | None = None) -> list[str]:
    """Each file's stem; where stems collide, its path below the folder that the colliding files share.

    Files in `taken` already have an id, which they keep and no other file gets.
    """
    taken = taken or {}
    namesakes = defaultdict(list)
    for path in dict.fromkeys([*taken, *paths]):
        namesakes[slide_name(path).casefold()].append(path)
    used = {name.casefold() for name in taken.values()}
    ids = dict(taken)
    for path in (path for path in paths if path not in taken):
        group = namesakes[slide_name(path).casefold()]
        depths = zip(*(other.parent.parts for other in group), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, depths))) or 1  # at least the drive
        name = slide_name(path) if len(group) == 1 else printable_line("/".join(path.parts[shared:]))
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        ids[path] = name
    return [ids[path] for path in paths]


def _walk(top: Path) -> Iterator[Path]:
    """Linked folders are entered once. One that cannot be listed is passed on, so that it is reported."""
    failures: list[OSError] = []
    entered = set()
    for name, folders, file_names in os.walk(top, onerror=failures.append, followlinks=True):
        folder = Path(name)
        if (real := os.path.realpath(name)) in entered:
            folders.clear()
            continue
        entered.add(real)
        shown = (name for name in folders if not name.startswith((".", "$")) and name not in SKIPPED_FOLDERS)
        folders[:] = sorted(shown, key=lambda name: ((folder / name).is_symlink(), name))
        if is_ome_zarr(folder) or folder.suffix.lower() == ".zarr":
            folders.clear()
            yield from [folder] * is_ome_zarr(folder)
            continue
        files = [folder / name for name in file_names if not name.startswith(".")]
        slides = [path for path in files if path.suffix.lower() in SUFFIXES and path.suffix.lower() != dicom.SUFFIX]
        yield from slides + list(filter(_is_picture, files))
        if any(path.suffix.lower() == dicom.SUFFIX for path in files):
            series = dicom.slide_series(dicom.dicom_files(folder))
            yield from [folder] if len(series) == 1 and not slides else (levels[0] for levels in series)
    yield from (Path(failure.filename) for failure in failures)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in pictures.SUFFIXES


def _is_companion(picture: Path, names: tuple[str, ...]) -> bool:
    """Such as A1.jpg or A1_label.png beside A1.svs."""
    return picture.stem.startswith(names) and any(
        picture.stem.startswith(name) and not picture.stem[len(name) :][:1].isalnum() for name in names
    )
