"""Finding slide files, and naming them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from os.path import abspath
from pathlib import Path

from napari_panda.slides.slide import SUFFIXES


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched at every depth. Any other path is kept, so that opening it can say what is wrong."""
    found = []
    for path in map(tidy_path, paths):
        found += sorted(filter(_is_slide_file, path.rglob("*"))) if path.is_dir() else [path]
    return list({path.resolve(): path for path in found}.values())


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
        namesakes[path.stem.casefold()].append(path)
    used = {name.casefold() for name in taken.values()}
    ids = dict(taken)
    for path in (path for path in paths if path not in taken):
        group = namesakes[path.stem.casefold()]
        depths = zip(*(other.parent.parts for other in group), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, depths))) or 1  # at least the drive
        name = path.stem if len(group) == 1 else "/".join(path.parts[shared:])
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        ids[path] = name
    return [ids[path] for path in paths]


def _is_slide_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()
