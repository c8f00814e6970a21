"""The table of reference grades."""

from dataclasses import dataclass
from pathlib import Path

from napari_panda.grading.gleason import ISUP_OF_SCORE, patterns_of, scores_of
from napari_panda.tables import headers
from napari_panda.tables.cells import name_key, parse_grade, parse_pattern, parse_scores
from napari_panda.tables.problems import CellError, Problem
from napari_panda.tables.table import Row, Table, read_table

HINTS = {"lab": {"lab", "site", "source", "cohort", "hospital", "clinic"}, "patient": {"patient", "subject", "mrn"}}


@dataclass(frozen=True)
class Label:
    """A slide's reference grade. Where they are not known, `gleason` is None, and `lab` and `patient` are ""."""

    image_id: str
    isup: int
    gleason: str | None = None
    lab: str = ""
    patient: str = ""


def read_labels(path: Path | str, *, keep_contradictions: bool = False) -> tuple[list[Label], list[Problem]]:
    """The usable rows, and a problem for each of the others.

    A grade that contradicts its Gleason score is left out, or with `keep_contradictions` kept without the score.
    """
    table = read_table(path)
    labels = table.records(_LabelReader(table, keep_contradictions).label)
    return list(labels.values()), table.problems


class _LabelReader:
    def __init__(self, table: Table, keep_contradictions: bool) -> None:
        self.table = table
        self.keep_contradictions = keep_contradictions
        self.grade = table.column(headers.ISUP, parse_grade)
        self.scores = [table.column(field, parse_scores) for field in (headers.GLEASON, headers.GLEASON_SUM)]
        self.patterns = [table.column(field, parse_pattern) for field in (headers.PRIMARY, headers.SECONDARY)]
        self.lab = table.column(headers.LAB, name_key)
        self.patient = table.column(headers.PATIENT) or table.column(headers.CASE)
        if not (self.grade or any(self.scores) or all(self.patterns)):
            raise table.lacks("the ISUP grade or the Gleason score", "Name one isup_grade or gleason_score.")
        self.lab_spellings: dict[str, str] = {}
        optional = {"lab": self.lab, "patient": self.patient}
        self.filled = {noun: column for noun, column in optional.items() if any(map(column.value, table.rows))}
        for noun, column in optional.items():
            if not column:
                self._report_near_misses(noun)

    def _report_near_misses(self, noun: str) -> None:
        """An unrecognised patient column would silently let one patient into two folds."""
        for header in self.table.headers:
            if headers.mentions(header, HINTS[noun]):
                cause = f"it may name the {noun} (if so, rename it {noun})"
                self.table.report_whole(f"{self.table.name}, column {header!r}", cause, "not used")

    def label(self, image_id: str, row: Row) -> Label:
        isup, gleason = self._grade_and_score(image_id, row)
        for noun, column in self.filled.items():
            if not column.value(row):
                self.table.report(row, image_id, f"the row names no {noun}", f"kept without a {noun}")
        lab = self.lab.value(row)
        lab = self.lab_spellings.setdefault(name_key(lab), " ".join(lab.split()))
        return Label(image_id, isup, gleason, lab, self.patient.value(row))

    def _grade_and_score(self, image_id: str, row: Row) -> tuple[int, str | None]:
        typed, scores = self._possible_scores(row)
        if grade_text := self.grade.value(row):
            grade = parse_grade(grade_text)
            scores &= set(scores_of(grade))
            if not scores:
                cause = f"ISUP grade {grade} contradicts Gleason score {typed}"
                if not self.keep_contradictions:
                    raise CellError(cause)
                self.table.report(row, image_id, cause, "kept with its grade and no score")
                return grade, None
        elif not typed:
            raise CellError("the row has no grade and no Gleason score")
        grades = {ISUP_OF_SCORE[score] for score in scores}
        if not grades:
            raise CellError(f"the Gleason columns contradict each other: {typed}")
        if len(grades) > 1:
            raise CellError(f"Gleason score {typed} can be {' or '.join(sorted(scores))} (give both patterns)")
        return grades.pop(), scores.pop() if len(scores) == 1 else None

    def _possible_scores(self, row: Row) -> tuple[str, set[str]]:
        """What the Gleason columns say, and the scores that fit all of them."""
        typed = [text for column in self.scores if (text := column.value(row))]
        scores = set(ISUP_OF_SCORE).intersection(*map(parse_scores, typed))
        patterns = [column.value(row) for column in self.patterns]
        for rank, text in enumerate(patterns):
            if text:
                scores = {score for score in scores if patterns_of(score)[rank] == parse_pattern(text)}
        if any(patterns):
            typed.append("+".join(text or "?" for text in patterns))
        return " and ".join(typed), scores
