"""A folder of slides with a table of labels, checked as a whole."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from napari_panda.errors import PandaError, UnknownSpacingError
from napari_panda.slides.finding import find_slides, slide_name, tidy_path
from napari_panda.slides.slide import open_slide
from training.data.sources import LabelledSlide, Source
from training.errors import TrainingError
from training.tables import Label, Problem

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
DUPLICATES = "duplicates.csv"
MASK_ENDING = "_mask"


def find_table(folder: Path) -> Path:
    """PANDA's train.csv, or else the folder's only table."""
    tables = [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() in TABLE_SUFFIXES]
    tables = [path for path in tables if path.name.lower() == "train.csv"] or tables
    tables = [path for path in tables if path.name.lower() != DUPLICATES]
    if len(tables) != 1:
        found = ", ".join(path.name for path in tables) or "none"
        raise TrainingError(f"{folder} needs one table of labels (found: {found}). Name it with --labels.")
    return tables[0]


def match_slides(
    folder: Path, labels: list[Label], mpp: float | None = None
) -> tuple[list[LabelledSlide], list[Problem]]:
    """Each label's slide, opened once to check it. `mpp` serves the slides that state no spacing."""
    if not folder.is_dir():
        raise TrainingError(f"{folder} is not a folder.")
    files = find_slides([folder], with_pictures=mpp is not None)
    masks = {path.stem[: -len(MASK_ENDING)].casefold(): path for path in files if _is_mask(path)}
    by_name = defaultdict(list)
    for path in files:
        relative = path.relative_to(tidy_path(folder))
        stems = {slide_name(path), slide_name(path).removesuffix(".ome")}
        for name in {path.name, relative.as_posix(), *stems, *((relative.parent / stem).as_posix() for stem in stems)}:
            by_name[name.casefold()].append(path)

    def check(label: Label) -> LabelledSlide | Problem:
        paths = by_name.get(label.image_id.replace("\\", "/").casefold(), [])
        if len(paths) != 1:
            cause = f"it could be any of {', '.join(map(str, paths))}" if paths else "there is no such slide"
            return Problem(str(folder), label.image_id, cause, "left out")
        try:
            with open_slide(paths[0]) as slide:
                if slide.mpp is None and mpp is None:
                    raise UnknownSpacingError("it states no pixel size, and --mpp is not given")
                mask = masks.get(paths[0].stem.casefold()) if len(by_name[paths[0].stem.casefold()]) == 1 else None
                return LabelledSlide(label, paths[0], None if slide.mpp else mpp, mask, slide.fingerprints, "")
        except PandaError as error:
            return Problem(paths[0].name, label.image_id, str(error).rstrip("."), "left out")

    with ThreadPoolExecutor() as pool:
        checked = list(pool.map(check, labels))
    slides = [item for item in checked if isinstance(item, LabelledSlide)]
    problems = [item for item in checked if isinstance(item, Problem)]
    return slides, problems + list(_copies(slides))


def unlabelled_slides(folder: Path, slides: list[LabelledSlide], problems: list[Problem]) -> list[Problem]:
    used = {slide.path for slide in slides}
    reported = {Path(problem.image_id).stem.casefold() for problem in problems} | {p.where for p in problems}
    return [
        Problem(path.name, path.stem, "the slide has no label", "left out")
        for path in find_slides([folder])
        if not (path in used or _is_mask(path) or {path.stem.casefold(), path.name} & reported)
    ]


def grouped(sources: Sequence[Source], duplicates: Mapping[str, str]) -> list[Source]:
    """Join sources that share a patient, a duplicate group or a slide, directly or through another."""
    sets = DisjointSet(source.name for source in sources)
    first: dict[tuple[str, str], str] = {}
    for source in sources:
        patient = source.label.patient if isinstance(source, LabelledSlide) else source.group
        ties = {"patient": patient, "duplicate": duplicates.get(source.name), "content": source.fingerprint}
        for kind, value in ties.items():
            if value:
                sets.merge(source.name, first.setdefault((kind, value), source.name))
    return [replace(source, group=sets[source.name]) for source in sources]


def _copies(slides: list[LabelledSlide]) -> Iterator[Problem]:
    first: dict[str, LabelledSlide] = {}
    for slide in slides:
        if (original := first.setdefault(slide.fingerprint, slide)) is not slide:
            differing = ", with another grade" if original.label.isup != slide.label.isup else ""
            yield Problem(
                slide.path.name, slide.name, f"it is a copy of {original.name}{differing}", "kept in its fold"
            )


def _is_mask(path: Path) -> bool:
    return path.stem.lower().endswith(MASK_ENDING)
