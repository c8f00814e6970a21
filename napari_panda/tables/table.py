"""A file's rows under their header: finding the header and the columns, and keeping one record for each slide."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeVar

from napari_panda.tables.cells import PADDING, is_blank, parse_id, quoted, trimmed, without_slide_suffix
from napari_panda.tables.headers import IMAGE_ID, Field, plain
from napari_panda.tables.problems import LEFT_OUT, CellError, Problem, TableError
from napari_panda.tables.raw_tables import NumberedRow, RawTable, read_grids

MAX_TITLE_ROWS = 50

Record = TypeVar("Record")


@dataclass(frozen=True)
class Row:
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Column:
    """Where a field is: nowhere, in one column, or in several that agree."""

    header: str
    positions: tuple[int, ...]

    def __bool__(self) -> bool:
        return bool(self.positions)

    def text(self, row: Row) -> str:
        return next((row.cells[position] for position in self.positions if row.cells[position]), "")

    def value(self, row: Row) -> str:
        """As `text`, but "" for a placeholder such as "n/a"."""
        return next((row.cells[position] for position in self.positions if not is_blank(row.cells[position])), "")


@dataclass
class Table:
    path: Path
    name: str
    headers: list[str]
    rows: list[Row]
    _problems: list[tuple[int, Problem]] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        return [problem for _, problem in sorted(self._problems, key=lambda numbered: numbered[0])]

    def report(self, row: Row, image_id: str, cause: str, action: str = LEFT_OUT) -> None:
        self._problems.append((row.number, Problem(f"{self.name}, row {row.number}", image_id, cause, action)))

    def report_whole(self, where: str, cause: str, action: str) -> None:
        self._problems.append((0, Problem(where, "", cause, action)))

    def lacks(self, what: str, fix: str) -> TableError:
        return TableError(f"{self.path} has no column for {what}. Its columns are {_listed(self.headers)}. {fix}")

    def column(self, wanted: Field, parse: Callable[[str], Hashable] = str) -> Column:
        """The column of a field. Several may hold it, if `parse` finds that they agree."""
        positions = [position for position, header in enumerate(self.headers) if wanted.matches(header)]
        positions.sort(key=lambda position: plain(self.headers[position]) != plain(wanted.usual_header))
        return self._agreeing(positions, wanted.meaning, parse)

    def column_named(self, name: str, parse: Callable[[str], Hashable] = str) -> Column:
        exact = [position for position, header in enumerate(self.headers) if header == name]
        similar = [position for position, header in enumerate(self.headers) if header and plain(header) == plain(name)]
        return self._agreeing(exact or similar, repr(name), parse)

    def _agreeing(self, positions: list[int], meaning: str, parse: Callable[[str], Hashable]) -> Column:
        for row in self.rows if len(positions) > 1 else ():
            filled = [position for position in positions if not is_blank(row.cells[position])]
            if len({_parsed_or_text(row.cells[position], parse) for position in filled}) > 1:
                raise TableError(
                    f"{self.path}: the columns {_listed([self.headers[position] for position in filled])} could each "
                    f"be {meaning}, and they disagree in row {row.number} "
                    f"({_listed([row.cells[position] for position in filled])}). Rename or remove all but one."
                )
        return Column(self.headers[positions[0]] if positions else "", tuple(positions))

    def records(self, build: Callable[[str, Row], Record]) -> dict[str, Record]:
        """One record for each slide id. Rows for which `build` raises `CellError`, and repeats, are reported."""
        ids = self.column(IMAGE_ID, without_slide_suffix)
        found: dict[str, list[tuple[Row, Record]]] = defaultdict(list)
        for row in self.rows:
            try:
                if any(row.cells[len(self.headers) :]):
                    raise CellError("the row has more cells than the header (put quotes around a cell with a comma)")
                image_id = parse_id(ids.text(row))
                record = build(image_id, row)
            except CellError as error:
                self.report(row, ids.text(row), str(error))
            else:
                found[image_id].append((row, record))
        records = {image_id: rows[0][1] for image_id, rows in found.items() if self._repeats_agree(image_id, rows)}
        if not records:
            first = f" The first problem: {self.problems[0]}." if self.problems else ""
            raise TableError(f"{self.path} has no usable row under its header.{first}")
        return records

    def _repeats_agree(self, image_id: str, rows: Sequence[tuple[Row, object]]) -> bool:
        first_row, first = rows[0]
        differing = next((row for row, record in rows if record != first), None)
        if differing is None:
            for row, _ in rows[1:]:
                self.report(row, image_id, f"it repeats row {first_row.number}", "kept once")
            return True
        for row, record in rows:
            other = differing if record == first else first_row
            self.report(row, image_id, f"row {other.number} has the same id and other values")
        return False


def read_table(path: Path | str) -> Table:
    """The table under the first header that names the slide's id and something else."""
    path = Path(path)
    tables: dict[str, Table] = {}
    first_rows: list[list[str]] = []
    for grid in read_grids(path):
        rows = _filled_rows(grid)
        top = list(islice(rows, MAX_TITLE_ROWS + 1))
        first_rows += [cells for _, cells in top[:1]]
        start = next((index for index, (_, cells) in enumerate(top) if _is_header(cells)), None)
        if start is not None and grid.name not in tables:
            tables[grid.name] = _under_header(path, grid.name, top[start][1], [*top[start + 1 :], *rows])
    if not first_rows:
        raise TableError(f"{path} is empty. It needs a header, and a row for each slide.")
    if not tables:
        raise TableError(
            f"{path} has no header with a column for the slide's id; it begins {_listed(max(first_rows, key=len))}. "
            "Name that column image_id, and separate the columns with commas, semicolons or tabs."
        )
    table, *others = sorted(tables.values(), key=lambda table: not table.rows)
    for other in others:
        table.report_whole(other.name, f"only one sheet is read ({table.name})", LEFT_OUT)
    return table


def _filled_rows(grid: RawTable) -> Iterator[NumberedRow]:
    for number, cells in grid.rows:
        if any(cell.strip(PADDING) for cell in cells):
            yield number, [trimmed(cell) for cell in cells]


def _is_header(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(IMAGE_ID.matches, cells))


def _under_header(path: Path, name: str, headers: list[str], rows: list[NumberedRow]) -> Table:
    padded = [Row(number, cells + [""] * (len(headers) - len(cells))) for number, cells in rows if cells != headers]
    return Table(path, name, headers, padded)


def _parsed_or_text(cell: str, parse: Callable[[str], Hashable]) -> Hashable:
    try:
        return parse(cell)
    except CellError:
        return cell


def _listed(cells: Sequence[str]) -> str:
    filled = [cell for cell in cells if cell]
    return ", ".join(map(quoted, filled[:20])) + (", …" if len(filled) > 20 else "")
