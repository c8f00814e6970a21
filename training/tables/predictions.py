"""The table of a system's grades, which may hold the labels too."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from napari_panda.grading.result import Call
from napari_panda.models.distributions import expected_grade, median_grade
from napari_panda.tables import headers
from napari_panda.tables.cells import name_key, parse_grade, parse_number, quoted
from napari_panda.tables.problems import CellError, Problem, TableError
from napari_panda.tables.table import Column, Row, Table, read_table

FROM_PROBABILITIES = "probabilities"
OWN_STATUSES = {"graded", "refused", "failed"}
SUM_TOLERANCE = 0.031  # six probabilities, each rounded to two decimals
CONTINUOUS_RANGE = (-5.0, 10.0)  # a regression overshoots the grades a little


@dataclass(frozen=True)
class Prediction:
    """A system's grade for a slide, with its six probabilities and its continuous grade where it gives them."""

    image_id: str
    isup: int
    distribution: tuple[float, ...] | None = None
    score: float | None = None
    call: str | None = None  # benign, indeterminate or cancer
    isup_range: tuple[int, int] | None = None


@dataclass(frozen=True)
class PredictionTable:
    """`column` is the header that the grades came from, or "probabilities"."""

    predictions: list[Prediction]
    problems: list[Problem]
    column: str
    refused: list[str]  # the slides whose status says that they got no grade


def read_predictions(path: Path | str, *, column: str | None = None) -> tuple[list[Prediction], list[Problem]]:
    """The usable rows, and a problem for each of the others. `column` names the grade column outright."""
    table = read_prediction_table(path, column=column)
    return table.predictions, table.problems


def read_prediction_table(path: Path | str, *, column: str | None = None) -> PredictionTable:
    """As `read_predictions`, and also says which column was used."""
    table = read_table(path)
    reader = _PredictionReader(table, column)
    predictions = table.records(reader.prediction)
    column = reader.grade.header or FROM_PROBABILITIES
    refused = [image_id for image_id in reader.refused if image_id not in predictions]
    return PredictionTable(list(predictions.values()), table.problems, column, refused)


class _PredictionReader:
    def __init__(self, table: Table, column: str | None) -> None:
        self.table = table
        self.status = table.column(headers.STATUS, name_key)
        self.has_own_statuses = any(name_key(self.status.value(row)) in OWN_STATUSES for row in table.rows)
        self.refused: list[str] = []
        self.call = table.column_named("call", name_key)
        self.range = [table.column_named(name, parse_grade) for name in ("isup_low", "isup_high")]
        self.message = table.column(headers.MESSAGE)
        self.score = table.column(headers.CONTINUOUS_GRADE, parse_number)
        self.probabilities = self._probability_columns()
        self.grade = self._guessed_grade_column() if column is None else self._named_grade_column(column)

    def _probability_columns(self) -> list[Column]:
        columns = [self.table.column(field, parse_number) for field in headers.PROBABILITIES]
        if any(columns) and not all(columns):
            missing = ", ".join(str(grade) for grade, column in enumerate(columns) if not column)
            self.table.report_whole(self.table.name, f"no probability for grade {missing}", "probabilities not used")
        return columns if all(columns) else []

    def _named_grade_column(self, name: str) -> Column:
        column = self.table.column_named(name, parse_grade)
        if column or (name == FROM_PROBABILITIES and self.probabilities):
            return column
        raise self.table.lacks(repr(name), "Give one of them to --column.")

    def _guessed_grade_column(self) -> Column:
        if explicit := self.table.column(headers.PREDICTED_ISUP, parse_grade):
            return explicit
        grade = self.table.column(headers.ISUP, parse_grade)
        if not grade and not self.probabilities:
            raise self.table.lacks("the predicted grade", "Name one prediction, or choose one with --column.")
        if grade and not self._is_own_format():
            self._refuse_if_label(grade)
        return grade

    def _is_own_format(self) -> bool:
        return self.has_own_statuses or bool(self.table.column_named(headers.PROBABILITIES[0].usual_header))

    def _refuse_if_label(self, grade: Column) -> None:
        """A grade that does not follow from the row's own outputs is probably the label."""
        for row in self.table.rows:
            try:
                stated, implied = parse_grade(grade.value(row)), self._implied_grades(row)
            except CellError:
                continue
            if implied and stated not in implied:
                other = f"--column {FROM_PROBABILITIES}" if self.probabilities else "add a column named prediction"
                raise TableError(
                    f"{self.table.path}: {grade.header!r} may be the label, since in row {row.number} it does not "
                    f"follow from the system's outputs. If it is the prediction, give --column {grade.header!r}; "
                    f"if it is the label, {other}."
                )

    def _implied_grades(self, row: Row) -> set[int]:
        implied: set[int] = set()
        if distribution := self._distribution(row):
            mean = round(float(expected_grade(distribution)))
            likeliest_cancer = 1 + int(np.argmax(distribution[1:])) if distribution[0] <= 0.5 else 0
            implied |= {_decided(distribution), int(np.argmax(distribution)), likeliest_cancer, mean}
        if (score := self._score(row)) is not None:
            implied |= {int(np.clip(rounded(score), 0, 5)) for rounded in (np.floor, np.ceil)}
        return implied

    def prediction(self, image_id: str, row: Row) -> Prediction:
        status = self.status.value(row)
        if self.has_own_statuses and name_key(status) != "graded":
            self.refused.append(image_id)
            reason = f": {message}" if (message := self.message.value(row)) else ""
            raise CellError(f"not graded (status {quoted(status)}){reason}")
        if self.grade and not self.grade.value(row):
            raise CellError(f"the row has no grade in {self.grade.header!r}")
        stated = parse_grade(self.grade.value(row)) if self.grade else None
        distribution = score = None
        try:
            distribution = self._distribution(row)
        except CellError as error:
            if stated is None:
                raise
            self.table.report(row, image_id, str(error), "kept without probabilities")
        try:
            score = self._score(row)
        except CellError as error:
            self.table.report(row, image_id, str(error), "kept without a continuous grade")
        if stated is not None:
            call, (low, high) = name_key(self.call.value(row)), (column.value(row) for column in self.range)
            isup_range = (parse_grade(low), parse_grade(high)) if low and high else None
            known_call = call if call in get_args(Call) else None
            if call and not known_call:
                self.table.report(row, image_id, "the call is not benign, indeterminate or cancer", "kept without it")
            return Prediction(image_id, stated, distribution, score, known_call, isup_range)
        if distribution is None:
            raise CellError("the row has no probabilities")
        return Prediction(image_id, _decided(distribution), distribution, score)

    def _distribution(self, row: Row) -> tuple[float, ...] | None:
        cells = [column.value(row) for column in self.probabilities]
        if not any(cells):
            return None
        if not all(cells):
            raise CellError(f"the probability of grade {cells.index('')} is missing")
        shares = [parse_number(cell) for cell in cells]
        total = sum(shares)
        if min(shares) < 0 or abs(total - 1) > SUM_TOLERANCE:
            raise CellError(f"the probabilities must lie from 0 to 1 and sum to 1, and are {', '.join(cells)}")
        return tuple(shares) if abs(total - 1) < 1e-9 else tuple(share / total for share in shares)

    def _score(self, row: Row) -> float | None:
        if not (cell := self.score.value(row)):
            return None
        score = parse_number(cell)
        if not CONTINUOUS_RANGE[0] <= score <= CONTINUOUS_RANGE[1]:
            raise CellError(f"the continuous grade {quoted(cell)} is far outside 0 to 5")
        return score


def _decided(distribution: tuple[float, ...]) -> int:
    return int(median_grade(distribution))
