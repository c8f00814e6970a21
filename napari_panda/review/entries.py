"""The contents of a review file.

A review is a set of entries by key. Of two copies of an entry, the one with the later stamp wins, so copies of a
review merge without losing work. A stamp is the time in ns, or more than any stamp that its writer had seen.
Outlines are WKT in full-resolution pixels, so they stay on their tissue when the spacing is corrected.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import shapely
from pydantic import AfterValidator, AwareDatetime, Field

from napari_panda.errors import ReviewError
from napari_panda.grading.gleason import BENIGN, ISUP_OF_SCORE
from napari_panda.grading.measurement import Finding
from napari_panda.models.spec import Strict
from napari_panda.slides.source import MPP_RANGE
from napari_panda.tissue.cores import Specimen
from napari_panda.tissue.outline import stored_area

REVIEW_VERSION = 2
LARGEST_FILE = 256 * 2**20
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


def _area(wkt: str) -> str:
    stored_area(wkt)
    return wkt


def _line(wkt: str) -> str:
    if not isinstance(shape := shapely.from_wkt(wkt, on_invalid="ignore"), shapely.LineString) or shape.is_empty:
        raise ValueError("it is not a line")
    return wkt


def _known_verdict(finding: str) -> str:
    if finding not in VERDICTS:
        raise ValueError(f"a verdict is one of {', '.join(VERDICTS)}")
    return finding


Outline = Annotated[str, AfterValidator(_area)]
Mpp = Annotated[float, Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])]


class Region(Strict):
    kind: Literal["region"] = "region"
    finding: Finding
    outline: Outline
    reviewer: str
    drawn: AwareDatetime
    layer: int  # a stamp, so that a region lies over all that its author had seen


class Ruler(Strict):
    kind: Literal["ruler"] = "ruler"
    outline: Annotated[str, AfterValidator(_line)]


class Roi(Strict):
    """An area drawn to be graded alone."""

    kind: Literal["roi"] = "roi"
    outline: Outline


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
    mpp: Mpp | None  # None is the file's own


Drawing = Region | Ruler | Roi | Cores | SpecimenChoice


class SignedOn(Strict):
    """What the signer had before them."""

    result: str | None  # the outcome's id; None if there was none, or it was hidden
    mpp: Mpp | None
    drawings: dict[str, Annotated[Drawing, Field(discriminator="kind")]]


class Verdict(Strict):
    kind: Literal["verdict"] = "verdict"
    finding: Annotated[str, AfterValidator(_known_verdict)]
    comment: str = ""
    reviewer: str
    time: AwareDatetime
    blind: bool
    signed_on: SignedOn | None = Field(None, repr=False)  # release 0.1.0 did not record it

    @property
    def isup(self) -> int | None:
        """None for the findings that are not a grade."""
        return ISUP_OF_SCORE.get(self.finding)


class Draft(Strict):
    """A comment that is typed and not yet signed."""

    kind: Literal["draft"] = "draft"
    comment: str


Value = Drawing | Spacing | Verdict | Draft


class Entry(Strict):
    written_ns: int  # its stamp
    value: Annotated[Value, Field(discriminator="kind")] | None  # None marks a deletion


class ReviewFile(Strict):
    format_version: Literal[2] = 2
    slide: str  # its fingerprint
    slide_name: str  # for people who look into the file
    entries: dict[str, Entry]


def review_text(fingerprint: str, slide_name: str, entries: dict[str, Entry]) -> str:
    return ReviewFile(slide=fingerprint, slide_name=slide_name, entries=entries).model_dump_json(indent=1)


def read_review_file(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError("it is too large")
    fields = json.loads(path.read_bytes())
    if fields["format_version"] > REVIEW_VERSION:
        raise ReviewError(f"{path} was saved by a newer napari-panda. Update this one to use it.")
    return fields


def read_entries(
    path: Path, fingerprint: str, version: int, convert: Callable[[str, Any], Any] = lambda _, entry: entry
) -> tuple[dict[str, Entry], bool]:
    """The sound entries of a file, and whether that is all of them. `convert` may change an entry, or drop it."""
    faults = ValueError, LookupError, TypeError, AttributeError, RecursionError, shapely.errors.ShapelyError
    try:
        fields = read_review_file(path)
        stored = (
            fields["entries"].items() if (fields["slide"], fields["format_version"]) == (fingerprint, version) else None
        )
    except (FileNotFoundError, NotADirectoryError):
        return {}, True
    except faults:
        stored = None
    entries, sound = {}, stored is not None
    for key, entry in stored or ():
        try:
            if converted := convert(key, entry):
                entries[key] = _entry(json.dumps(converted))
        except faults:
            sound = False
    return entries, sound


@lru_cache(maxsize=4096)  # every save reads each copy again, and checking outlines takes time
def _entry(text: str) -> Entry:
    return Entry.model_validate_json(text)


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
