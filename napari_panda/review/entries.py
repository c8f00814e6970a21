"""The contents of a review file.

A review is a set of entries by key. Each carries the time it was written, and of two copies of an entry the later
wins. Any two copies of a review can therefore be merged, and none of their work is lost.
Outlines are WKT in full-resolution pixels, so they stay on their tissue when the spacing is corrected.
"""

from datetime import datetime
from typing import Annotated, Literal

import shapely
from pydantic import AfterValidator, Field, PositiveFloat

from napari_panda.grading.gleason import BENIGN, ISUP_OF_SCORE
from napari_panda.grading.measurement import Finding
from napari_panda.grading.result import GradePrediction
from napari_panda.models.spec import Strict
from napari_panda.tissue.cores import Specimen

REVIEW_VERSION = 1
UNGRADED_VERDICTS = {
    "asap": "Atypical (ASAP)",
    "hgpin": "HGPIN",
    "intraductal": "Intraductal only",
    "treated": "Treatment effect",
    "other": "Other tumour",
    "inadequate": "Inadequate",
}
VERDICTS = {
    score: "Benign" if score == BENIGN else f"Gleason {score} (ISUP {isup})" for score, isup in ISUP_OF_SCORE.items()
} | UNGRADED_VERDICTS


def _geometry(wkt: str) -> str:
    shape = shapely.from_wkt(wkt, on_invalid="ignore")
    if shape is None or shape.is_empty:
        raise ValueError("it is not a shape")
    return wkt


def _known_verdict(finding: str) -> str:
    if finding not in VERDICTS:
        raise ValueError(f"a verdict is one of {', '.join(VERDICTS)}")
    return finding


def _known_score(score: str) -> str:
    if score not in ISUP_OF_SCORE:
        raise ValueError("it is not a Gleason score")
    return score


Outline = Annotated[str, AfterValidator(_geometry)]


class Region(Strict):
    kind: Literal["region"] = "region"
    finding: Finding
    outline: Outline
    reviewer: str
    drawn: datetime  # later regions lie over earlier ones


class Ruler(Strict):
    kind: Literal["ruler"] = "ruler"
    outline: Outline


class Roi(Strict):
    """An area drawn to be graded alone."""

    kind: Literal["probe"] = "probe"
    outline: Outline


class AreaGrade(Strict):
    """The model's result for a probe or an edited core."""

    kind: Literal["area_grade"] = "area_grade"
    answer: GradePrediction | None
    map_score: Annotated[str, AfterValidator(_known_score)] | None
    model: str
    model_version: str
    validation: str
    mpp: float
    warning: str = ""


class CoreMark(Strict):
    outline: Outline
    site: str = ""
    excluded: bool = False
    level_group: int | None = None


class Cores(Strict):
    kind: Literal["cores"] = "cores"
    cores: tuple[CoreMark, ...] = Field(min_length=1)
    confirmed: bool = False


class SpecimenChoice(Strict):
    kind: Literal["specimen"] = "specimen"
    specimen: Specimen


class Spacing(Strict):
    kind: Literal["spacing"] = "spacing"
    mpp: PositiveFloat | None  # None is the file's own


class Verdict(Strict):
    kind: Literal["verdict"] = "verdict"
    finding: Annotated[str, AfterValidator(_known_verdict)]
    comment: str = ""
    reviewer: str
    time: datetime
    blind: bool

    @property
    def isup(self) -> int | None:
        """None for the findings that are not a grade."""
        return ISUP_OF_SCORE.get(self.finding)


class Draft(Strict):
    """A comment that is typed and not yet signed."""

    kind: Literal["draft"] = "draft"
    comment: str


Value = Region | Ruler | Roi | AreaGrade | Cores | SpecimenChoice | Spacing | Verdict | Draft


class Entry(Strict):
    written_ns: int
    value: Annotated[Value, Field(discriminator="kind")] | None  # None marks a deletion


class ReviewFile(Strict):
    format_version: Literal[1] = 1
    slide: str  # its fingerprint
    slide_name: str  # for people who look into the file
    entries: dict[str, Entry]


def merged(*copies: dict[str, Entry]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for copy in copies:
        for key, entry in copy.items():
            other = entries.get(key)
            if other is None or (entry != other and _order(entry) > _order(other)):
                entries[key] = entry
    return entries


def _order(entry: Entry) -> tuple[int, str]:
    return entry.written_ns, entry.model_dump_json()
