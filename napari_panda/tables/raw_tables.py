"""A CSV or Excel file -> numbered rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_panda.tables.problems import TableError

MAX_MEGABYTES = 100
MAX_SHEET_CELLS = 5_000_000
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")

NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class RawTable:
    """One way to see a file as rows: a sheet of a workbook, or its text split at one separator."""

    name: str
    rows: Iterable[NumberedRow]


def read_grids(path: Path) -> list[RawTable]:
    if path.is_dir():
        raise TableError(f"{path} is a folder. Give the CSV or .xlsx file itself.")
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise TableError(f"{path}: {path.suffix} files cannot be read. Save the table as .xlsx or as CSV UTF-8.")
    try:
        _check_size(path, path.stat().st_size)
        return _sheets(path) if path.suffix.lower() in WORKBOOKS else _splittings(path)
    except OSError as error:
        raise TableError(f"{path} cannot be opened: {error.strerror or error}. Check the path.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MEGABYTES * 1_000_000:
        raise TableError(
            f"{path} holds {size / 1e6:,.0f} MB, and a table may hold {MAX_MEGABYTES} MB. "
            "Check that it is the right file, or remove the columns that are not needed."
        )


def _splittings(path: Path) -> list[RawTable]:
    advice = 'Save the table as "CSV UTF-8", or as a workbook whose name ends in .xlsx.'
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TableError(f"{path} is not UTF-8 text. {advice}") from error
    if "\0" in text:
        raise TableError(f"{path} is not UTF-8 text: it holds NUL bytes. {advice}")
    lines = io.StringIO(text).readlines()
    return [RawTable(path.name, _records(path, lines, separator)) for separator in SEPARATORS]


def _records(path: Path, lines: list[str], separator: str) -> Iterator[NumberedRow]:
    start = 0
    while start < len(lines):
        remaining = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        offset = start
        try:
            for cells in reader:
                yield start + 1, cells
                start = offset + reader.line_num
        except csv.Error:
            # A stray quote would swallow the lines after it, so its line is read alone.
            yield start + 1, _lone_record(path, start + 1, lines[start], separator)
            start += 1


def _lone_record(path: Path, number: int, line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise TableError(f"{path}, row {number} is not CSV: {error}. Check that it is the right file.") from error


def _sheets(path: Path) -> list[RawTable]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that openpyxl would lose on saving
            workbook = openpyxl.load_workbook(file, data_only=True, keep_links=False)
    except (TableError, OSError):
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise TableError(
            f"{path} is not an Excel workbook, or is damaged or locked by a password ({error}). "
            "Save it again as .xlsx or as CSV UTF-8."
        ) from error
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [
        RawTable(path.name if len(sheets) == 1 else f"{path.name}, sheet {sheet.title!r}", _sheet_rows(path, sheet))
        for sheet in sheets
    ]


def _sheet_rows(path: Path, sheet: Any) -> Iterator[NumberedRow]:
    if sheet.max_row * sheet.max_column > MAX_SHEET_CELLS:
        raise TableError(
            f"{path}: sheet {sheet.title!r} spans {sheet.dimensions}, more than {MAX_SHEET_CELLS:,} cells. "
            "Delete its unused rows and columns, or save it as CSV UTF-8."
        )
    merged_down = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_as_shown(merged_down.get((number, cell.column), cell)) for cell in cells]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) is int or (type(value) is float and value.is_integer()):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(digits)
    return str(value)
