"""A folder with one sub-folder of images for each class."""

import re
from collections import defaultdict
from pathlib import Path

from training.data.sources import TileSet
from training.errors import TrainingError
from training.tables import Problem

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
CLASS_NAME = re.compile(r"(benign|normal|negative|nc|0)|(?:gleason|pattern|gp|g)?[ _-]*(?:pattern)?[ _-]*([345])")
LARGEST_SET = 256


def class_folders(folder: Path) -> dict[Path, int]:
    """The sub-folders that name a class, such as benign, gleason3, pattern_4 or 5."""
    matches = {path: CLASS_NAME.fullmatch(path.name.strip().lower()) for path in _subfolders(folder)}
    return {path: int(match[2] or 0) for path, match in matches.items() if match}


def read_tile_folder(folder: Path, mpp: float, slide_groups: dict[str, str]) -> tuple[list[TileSet], list[Problem]]:
    """The folder's name is the lab. An image's slide is its sub-folder, or else the start of its name."""
    classes = class_folders(folder)
    if not classes:
        raise TrainingError(f"{folder} has no sub-folder that names a class, such as benign, gleason3 or 4.")
    problems = [
        Problem(str(path), "", "the folder's name is not benign or a pattern", "left out")
        for path in _subfolders(folder)
        if path not in classes
    ]
    lab = folder.resolve().name
    by_slide = defaultdict(list)
    for class_folder, pattern in classes.items():
        for path in sorted(class_folder.rglob("[!.]*")):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                slide = path.parent.name if path.parent != class_folder else _slide_of(path.stem, slide_groups)
                by_slide[slide, pattern].append(path)
    sets = [
        TileSet(
            name=f"{lab}/{pattern}/{slide}/{start}",
            paths=tuple(paths[start : start + LARGEST_SET]),
            mpp=mpp,
            pattern=pattern,
            lab=lab,
            group=slide_groups.get(slide, slide),
        )
        for (slide, pattern), paths in by_slide.items()
        for start in range(0, len(paths), LARGEST_SET)
    ]
    return sets, problems


def _slide_of(stem: str, known: dict[str, str]) -> str:
    """A known slide's id, or else what precedes the first underscore."""
    parts = stem.split("_")
    prefixes = ["_".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
    return next((prefix for prefix in prefixes if prefix in known), parts[0] if prefixes else "")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*")) if path.is_dir()]
