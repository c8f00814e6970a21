"""A folder's slides in summary, grouped into cases."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_panda.errors import PandaError
from napari_panda.grading.result import GradePrediction
from napari_panda.review.entries import Verdict
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview, open_review
from napari_panda.review.store import link_result
from napari_panda.tables.cells import without_slide_suffix
from napari_panda.tables.headers import CASE, PATIENT
from napari_panda.tables.table import read_table


@dataclass(frozen=True)
class Summary:
    """What a list shows of one slide."""

    path: Path
    fingerprint: str = ""
    graded: bool = False
    answer: GradePrediction | None = None
    model: str = ""
    disagrees: bool = False
    map_score: str | None = None  # with the corrections
    cores: tuple[int, int] | None = None  # with cancer, and all
    cores_confirmed: bool = False
    verdicts: tuple[Verdict, ...] = ()  # the newest first
    annotated: bool = False
    hidden: bool = False
    problem: str = ""
    warning: str = ""  # that tissue which was left out could change the grade
    notes: tuple[str, ...] = ()  # all of the result's, that one included

    def seen_by(self, reviewer: Reviewer) -> "Summary":
        """Their own verdict comes first. While they are blind, predictions and colleagues' verdicts are left out."""
        own = [verdict for verdict in self.verdicts if verdict.reviewer.casefold() == reviewer.name.casefold()]
        if reviewer.blind and not own:
            return Summary(self.path, self.fingerprint, self.graded, annotated=self.annotated, hidden=True)
        return replace(self, verdicts=(*own, *(verdict for verdict in self.verdicts if verdict not in own)))

    @property
    def positive_cores(self) -> tuple[int, int] | None:
        """The verdict outranks the map: without cancer no core is positive, and with it at least one."""
        if self.cores and self.verdicts:
            return (max(1, self.cores[0]) if self.verdicts[0].isup else 0), self.cores[1]
        return self.cores


@dataclass(frozen=True)
class CaseSummary:
    slides: int
    signed: int
    highest_signed: int | None
    highest_predicted: int | None
    positive_cores: int
    cores: int
    provisional: bool  # some slide's cores are unconfirmed, or not counted at all
    incomplete: int  # slides with tissue that the model could not judge


def summarise(review: SlideReview) -> Summary:
    measured = review.measurement if review.specimen == "biopsy" else None
    return Summary(
        path=review.slide.path,
        fingerprint=review.slide.fingerprint,
        graded=review.result is not None,
        answer=review.answer,
        model=review.result.provenance.model if review.result else "",
        disagrees=review.disagrees,
        map_score=measured.score if measured else None,
        cores=measured.positive_cores if measured else None,
        cores_confirmed=review.cores_confirmed,
        verdicts=tuple(review.verdicts),
        annotated=bool(review.regions),
        warning=review.result.warning if review.result else "",
        notes=review.result.notes if review.result else (),
    )


def summary_of(path: Path) -> Summary:
    try:
        with open_review(path) as review:
            return summarise(review)
    except PandaError as error:
        return Summary(path, problem=str(error))


def summarise_case(slides: Sequence[Summary]) -> CaseSummary:
    signed = [slide.verdicts[0].isup for slide in slides if slide.verdicts]
    counts = [slide.positive_cores for slide in slides if slide.positive_cores]
    return CaseSummary(
        slides=len(slides),
        signed=len(signed),
        highest_signed=max((isup for isup in signed if isup is not None), default=None),
        highest_predicted=max((slide.answer.isup for slide in slides if slide.answer), default=None),
        positive_cores=sum(positive for positive, _ in counts),
        cores=sum(total for _, total in counts),
        provisional=not all(slide.cores and slide.cores_confirmed for slide in slides),
        incomplete=sum(bool(slide.warning) for slide in slides),
    )


def cases_by_folder(paths: Iterable[Path]) -> dict[Path, str]:
    """A case is a folder. Folders of one name are told apart by their whole path."""
    paths = list(paths)
    names = [folder.name for folder in {path.parent for path in paths}]
    repeated = {name for name, count in Counter(names).items() if count > 1}
    return {path: str(path.parent) if path.parent.name in repeated else path.parent.name for path in paths}


def cases_by_table(paths: Sequence[Path], table_path: Path) -> tuple[dict[Path, str], list[str]]:
    """From a table of slide ids and cases. A slide that it does not name is a case of its own, and is reported."""
    table = read_table(table_path)
    column = table.column(CASE) or table.column(PATIENT)
    if not column:
        raise table.lacks("the case", "Name one case or patient.")
    listed = table.records(lambda _, row: column.value(row))
    by_id = {without_slide_suffix(name.replace("\\", "/")).casefold(): case for name, case in listed.items() if case}
    stems = Counter(path.stem.casefold() for path in paths)
    cases, problems = {}, [str(problem) for problem in table.problems]
    for path in paths:
        parts = path.with_suffix("").parts
        names = ["/".join(parts[start:]).casefold() for start in range(len(parts) - (stems[path.stem.casefold()] > 1))]
        if not (case := next((by_id[name] for name in names if name in by_id), None)):
            problems.append(f"{path.name} has no case in the table, or shares its name with another slide.")
        cases[path] = case or f"({path.parent.name}/{path.name})"
    return cases, problems


def link_tables_in(folder: Path) -> None:
    """Find results that `napari-panda grade` wrote below this folder, perhaps on another computer."""
    for table in folder.rglob("grades.csv"):
        with suppress(OSError, ValueError, KeyError, csv.Error), table.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                names = (row["image_id"], row["image_id"].removeprefix("'"))
                found = [path for name in names if (path := table.parent / f"{name}.json").is_file()]
                if found and (row["fingerprint"] or "").isalnum():
                    link_result(row["fingerprint"], found[0])
