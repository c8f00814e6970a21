"""A folder's slides in summary, grouped into cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_panda.errors import PandaError
from napari_panda.grading.result import GradePrediction
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Verdict
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import open_slide
from napari_panda.tables.cells import without_slide_suffix
from napari_panda.tables.headers import CASE, PATIENT
from napari_panda.tables.table import read_table
from napari_panda.text import printable_line


@dataclass(frozen=True)
class Summary:
    """What a list shows of one slide."""

    path: Path
    fingerprint: str = ""
    outcome: Outcome | None = None  # without its maps
    disagrees: bool = False
    map_score: str | None = None  # with the corrections
    cores: tuple[int, int] | None = None  # with cancer, and all
    cores_confirmed: bool = False
    verdicts: tuple[Verdict, ...] = ()  # the newest first
    annotated: bool = False
    hidden: bool = False  # from a blind reviewer
    graded: bool = False  # whether there is an outcome with a map, hidden or not
    graded_by_another: bool = False  # only a model other than the chosen one has graded it

    @property
    def answer(self) -> GradePrediction | None:
        return self.outcome.answer if self.outcome else None

    @property
    def warning(self) -> str:
        return self.outcome.warning if self.outcome else ""

    def seen_by(self, reviewer: Reviewer) -> "Summary":
        """Their own verdict comes first. While they are blind, predictions and colleagues' verdicts are left out."""
        own = [verdict for verdict in self.verdicts if verdict.reviewer.casefold() == reviewer.name.casefold()]
        if reviewer.blind and not own and self.fingerprint:
            return Summary(self.path, self.fingerprint, annotated=self.annotated, hidden=True, graded=self.graded)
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
    not_ruled_out: int  # slides that the model calls neither cancer nor benign, or has not graded
    positive_cores: int
    cores: int
    provisional: bool  # some slide's cores are unconfirmed, or not counted at all
    incomplete: int  # slides with tissue that the model could not judge


def summarise(review: SlideReview, model_version: str | None = None) -> Summary:
    """With a `model_version`, only that model's outcome counts, so that a list never mixes models."""
    outcome, setback = review.outcome, review.results.setback
    another = bool(outcome and model_version and outcome.key.model_version != model_version)
    if outcome is None or another:
        outcome = setback if setback and not setback.key.region else None
    measured = review.measurement if review.specimen == "biopsy" else None
    return Summary(
        path=review.slide.path,
        fingerprint=review.slide.fingerprint,
        outcome=outcome.without_maps() if outcome else None,
        disagrees=review.disagrees and not another,
        map_score=measured.score if measured and not another else None,
        cores=measured.positive_cores if measured and (review.verdicts or not another) else None,
        cores_confirmed=review.cores_confirmed,
        verdicts=tuple(review.verdicts),
        annotated=bool(review.regions),
        graded=review.result is not None and not another,
        graded_by_another=review.result is not None and another,
    )


def review_or_summary(path: Path, model_version: str | None = None) -> SlideReview | Summary:
    """The summary of a slide that cannot be opened says why."""
    try:
        return SlideReview.stored(open_slide(path), lambda: model_version)
    except PandaError as error:
        return Summary(path, outcome=Outcome.because(error))


def summary_of(path: Path, model_version: str | None = None) -> Summary:
    if isinstance(review := review_or_summary(path, model_version), Summary):
        return review
    with review:
        return summarise(review, model_version)


def summarise_case(slides: Sequence[Summary]) -> CaseSummary:
    signed = [slide.verdicts[0].isup for slide in slides if slide.verdicts]
    counts = [slide.positive_cores for slide in slides if slide.positive_cores]
    return CaseSummary(
        slides=len(slides),
        signed=len(signed),
        highest_signed=max((isup for isup in signed if isup is not None), default=None),
        highest_predicted=max((slide.answer.isup for slide in slides if slide.answer), default=None),
        not_ruled_out=sum(not slide.answer or slide.answer.call == "indeterminate" for slide in slides),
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
    return {
        path: printable_line(str(path.parent) if path.parent.name in repeated else path.parent.name) for path in paths
    }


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
