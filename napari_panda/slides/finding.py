"""Finding slide files, and naming them."""

from collections import Counter
from collections.abc import Iterable
from os.path import commonpath
from pathlib import Path

from napari_panda.slides.slide import SUFFIXES


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched at every depth. Any other path is kept, so that opening it can say what is wrong."""
    found = []
    for path in paths:
        path = path.expanduser().absolute()
        found += sorted(filter(_is_slide_file, path.rglob("*"))) if path.is_dir() else [path]
    return list({path.resolve(): path for path in found}.values())


def image_ids(paths: list[Path]) -> list[str]:
    """Each file's stem; where stems collide, its path below the folder that the colliding files share."""
    stems = Counter(path.stem.casefold() for path in paths)
    colliding = [path.parent for path in paths if stems[path.stem.casefold()] > 1]
    root = commonpath(colliding) if colliding else ""
    return [path.stem if stems[path.stem.casefold()] == 1 else path.relative_to(root).as_posix() for path in paths]


def _is_slide_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()
