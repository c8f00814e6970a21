"""Everything that a run learns from, and everything wrong with it."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_panda.review.review_store import BESIDE
from napari_panda.slides.slide import check_spacing
from training.data.reviews import read_reviews
from training.data.slide_folder import DUPLICATES, TABLE_SUFFIXES, find_table, grouped, match_slides, unlabelled_slides
from training.data.sources import Source
from training.data.tile_folder import class_folders, read_tile_folder
from training.errors import TrainingError
from training.tables import Problem, read_groups, read_labels


@dataclass(frozen=True)
class DataOptions:
    folder: Path
    labels: Path | None = None
    groups: Path | None = None
    mpp: float | None = None
    tile_folders: dict[Path, float] = field(default_factory=dict)  # each with its µm per pixel
    reviewer: str | None = None  # of reviewed slides, if only one counts
    labs: tuple[str, ...] = ()  # if given, only these labs' slides are used


def take_inventory(options: DataOptions) -> tuple[list[Source], list[Problem]]:
    folder, tile_folders = options.folder, dict(options.tile_folders)
    if not folder.is_dir():
        raise TrainingError(f"{folder} is not a folder.")
    for mpp in (options.mpp, *tile_folders.values()):
        if mpp is not None:
            check_spacing(mpp)
    sources: list[Source] = []
    problems: list[Problem] = []
    groups = options.groups or folder / DUPLICATES
    duplicates = read_groups(groups) if options.groups or groups.exists() else {}
    if _holds_reviews(options):
        slides, sets, problems = read_reviews(folder, options.reviewer)
        sources += grouped([*slides, *sets], duplicates)
        if tables := [path.name for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES]:
            cause = "the labels come from the slides' reviews"
            problems += [Problem(name, "", cause, "not read, unless --labels names it") for name in tables]
        if not sources:
            problems.append(Problem(str(folder), "", "no label was found in it", "see --labels"))
    elif _holds_tiles(options):
        if options.mpp is None:
            raise TrainingError(f"{folder} holds tiles by class. Give their µm per pixel with --mpp.")
        tile_folders[folder] = options.mpp
    else:
        labels, problems = read_labels(options.labels or find_table(folder))
        slides, slide_problems = match_slides(folder, labels, options.mpp)
        problems += slide_problems
        problems += unlabelled_slides(folder, slides, problems)
        if options.labs:
            slides = [slide for slide in slides if slide.lab.casefold() in map(str.casefold, options.labs)]
        sources += grouped(slides, duplicates)
    slide_groups = {source.name: source.group for source in sources}
    for tile_folder, mpp in tile_folders.items():
        sets, set_problems = read_tile_folder(tile_folder, mpp, slide_groups)
        sources += sets
        problems += set_problems
    return sources, problems


def _holds_reviews(options: DataOptions) -> bool:
    """Reviews come before a stray table, such as an export from the viewer, but not before PANDA's or a named one."""
    folder = options.folder
    if options.labels or (folder / "train.csv").exists():
        return False
    reviewed = options.reviewer or any(folder.rglob(f"{BESIDE}/*.review.json"))
    return bool(reviewed) or not (_has_table(folder) or class_folders(folder))


def _holds_tiles(options: DataOptions) -> bool:
    """Slides sorted into folders named 3, 4 and 5 come with a table; tiles do not."""
    return bool(class_folders(options.folder)) and not (options.labels or _has_table(options.folder))


def _has_table(folder: Path) -> bool:
    return any(path.suffix.lower() in TABLE_SUFFIXES for path in folder.iterdir())
