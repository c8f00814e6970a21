"""A folder of slides that were reviewed in the viewer: verdicts label slides, and drawn regions label tiles."""

from pathlib import Path

import shapely

from napari_panda.errors import PandaError
from napari_panda.grading.measurement import CODES
from napari_panda.models.distributions import PATTERNS
from napari_panda.review.entries import VERDICTS, Region
from napari_panda.review.slide_review import SlideReview, open_review
from napari_panda.slides.finding import find_slides, image_ids, tidy_path
from training.data.sources import LabelledSlide, TileSet
from training.tables import Label, Problem


def read_reviews(folder: Path, reviewer: str | None) -> tuple[list[LabelledSlide], list[TileSet], list[Problem]]:
    """A sub-folder is a case, and stays in one fold. With a `reviewer`, only their work counts."""
    paths = find_slides([folder])
    slides, sets, problems = [], [], []
    for name, path in zip(image_ids(paths), paths, strict=True):
        case = path.parent.relative_to(tidy_path(folder)).as_posix().removeprefix(".")
        try:
            with open_review(path) as review:
                slide, mpp = review.slide, review.slide.known_mpp
                drawn = _drawn_areas(review, reviewer)
                label, cause = _label(review, name, case, reviewer)
                problems += [Problem(path.name, name, warning.rstrip("."), "kept") for warning in review.warnings]
                fingerprints = slide.fingerprints
        except PandaError as error:
            problems.append(Problem(path.name, name, str(error).rstrip("."), "left out"))
            continue
        own = [
            TileSet(f"{name}/{pattern}", (path,), mpp, pattern, "", case or name, area.wkb, fingerprints)
            for pattern, area in drawn.items()
            if pattern in PATTERNS
        ]
        sets += own
        if label:
            excluded = [drawn[CODES["excluded"]]] if CODES["excluded"] in drawn else []
            excluded += [core.outline.buffer(100) for core in review.cores if core.excluded]
            outline = shapely.union_all(excluded).wkb if excluded else None
            slides.append(LabelledSlide(label, path, slide.mpp_override, None, fingerprints, "", outline))
        else:
            problems.append(Problem(path.name, name, cause, "kept for its regions" if own else "left out"))
    return slides, sets, problems


def _label(review: SlideReview, name: str, case: str, reviewer: str | None) -> tuple[Label | None, str]:
    verdicts = [verdict for verdict in review.verdicts if _is_by(verdict.reviewer, reviewer)]
    if not verdicts:
        return None, "it has no verdict"
    if len({verdict.finding for verdict in verdicts}) > 1:
        return None, "its reviewers disagree (choose one with --reviewer)"
    if verdicts[0].isup is None:
        return None, f"its verdict, {VERDICTS[verdicts[0].finding]}, is not a grade"
    if review.specimen != "biopsy":
        return None, "it is not a needle biopsy"
    return Label(name, verdicts[0].isup, verdicts[0].finding, patient=case), ""


def _drawn_areas(review: SlideReview, reviewer: str | None) -> dict[int, shapely.Geometry]:
    """By the code of their class. A later region covers an earlier one, as it does in the viewer."""
    areas: dict[int, shapely.Geometry] = {}
    authors = review.journal.all(Region)
    for key, (finding, outline) in review.regions.items():
        if finding in CODES and _is_by(authors[key].reviewer, reviewer):
            areas = {code: area.difference(outline) for code, area in areas.items()}
            areas[CODES[finding]] = shapely.union_all([outline, areas.get(CODES[finding])])
    return {code: area for code, area in areas.items() if not area.is_empty}


def _is_by(author: str, reviewer: str | None) -> bool:
    return reviewer is None or author.casefold() == reviewer.casefold()
