"""The table of a panel's grades: a row for each slide, a column for each reader."""

from pathlib import Path

from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.tables import headers
from napari_panda.tables.cells import parse_grade, parse_scores
from napari_panda.tables.problems import CellError, Problem, TableError
from napari_panda.tables.table import Column, Row, Table, read_table

Panel = dict[str, dict[str, int]]
"""Reader -> image id -> ISUP grade."""

NOT_READERS = (headers.LAB, headers.PATIENT, headers.CASE, headers.FOLD, headers.GROUP, headers.PREDICTED_ISUP)
REFERENCE_HEADERS = {"isupgrade", "isup", "gleasonscore", "gleason", "label", "truth", "reference", "consensus"}


def read_panel(path: Path | str) -> tuple[Panel, list[Problem]]:
    """Each reader's grades, from ISUP grades or Gleason scores. A blank cell is a slide that the reader did not see."""
    table = read_table(path)
    readers = _reader_columns(table)

    def grades_in(image_id: str, row: Row) -> dict[str, int]:
        grades = {}
        for reader in readers:
            try:
                if cell := reader.value(row):
                    grades[reader.header] = _reader_grade(cell)
            except CellError as error:
                table.report(row, image_id, f"{reader.header}: {error}", "left out for this reader")
        return grades

    panel: Panel = {reader.header: {} for reader in readers}
    for image_id, grades in table.records(grades_in).items():
        for name, grade in grades.items():
            panel[name][image_id] = grade
    return panel, table.problems


def _reader_columns(table: Table) -> list[Column]:
    readers = []
    for header in dict.fromkeys(table.headers):
        if not header or headers.IMAGE_ID.matches(header):
            continue
        column = table.column_named(header)
        cells = [cell for row in table.rows if (cell := column.value(row))]
        where = f"{table.name}, column {header!r}"
        if headers.plain(header) in REFERENCE_HEADERS or any(field.matches(header) for field in NOT_READERS):
            table.report_whole(where, "its name is not a reader's", "not counted as a reader")
        elif 2 * sum(map(_is_grade, cells)) <= len(cells):
            table.report_whole(where, "it holds few grades or none", "not counted as a reader")
        else:
            readers.append(column)
    if not readers:
        raise TableError(f"{table.path} has no reader's grades. Give each reader a named column of ISUP grades.")
    return readers


def _reader_grade(cell: str) -> int:
    if "+" in cell:
        (score,) = parse_scores(cell)
        return ISUP_OF_SCORE[score]
    return parse_grade(cell)


def _is_grade(cell: str) -> bool:
    try:
        _reader_grade(cell)
    except CellError:
        return False
    return True
