"""Telling the user about every problem in their data at once."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

from napari_panda.files import write_csv
from napari_panda.terminal import console
from training.tables import Problem

MAX_PRINTED = 30


def report_problems(problems: Sequence[Problem], path: Path | None = None) -> None:
    """With a `path`, all go there and the first few are printed. Without, all are printed."""
    if path:
        write_csv(path, [column.name for column in fields(Problem)], map(asdict, problems))
    if problems:
        console.print(f"Problems in the data: {len(problems):,}" + (f", all listed in {path}" if path else ""))
    for problem in problems[: MAX_PRINTED if path else None]:
        console.print(f"  {problem}")
