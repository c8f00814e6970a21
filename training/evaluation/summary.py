"""The main figures, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table
from rich.text import Text

from napari_panda.text import printable_line
from training.evaluation import wording

HEADLINES = ("qwk", "accuracy", "sensitivity", "specificity")


def summary_table(metrics: Mapping[str, Any]) -> Table:
    """A row for all slides and for each lab, with 95% intervals; remarks and tests go in the caption."""
    groups = wording.slide_groups(metrics)
    tiles = metrics.get("tiles")
    table = _slide_table(groups) if groups else _tile_table(tiles["classes"] if tiles else {})
    table.caption = Text("\n".join(map(printable_line, _caption(metrics))))
    table.caption_justify = "left"
    return table


def _slide_table(groups: list[tuple[str, Mapping[str, Any]]]) -> Table:
    table = _with_columns("Slides", *(wording.SLIDE_FIGURES[key] for key in HEADLINES))
    for name, figures in groups:
        cells = [
            Text.assemble(wording.number(figures.get(key)), "\n", (wording.interval(figures.get(f"{key}_ci")), "dim"))
            for key in HEADLINES
        ]
        table.add_row(Text.assemble(printable_line(name), "\n", (f"n = {figures['n']:,}", "dim")), *cells)
    return table


def _tile_table(classes: Mapping[str, Mapping[str, Any]]) -> Table:
    table = _with_columns("Class", "Tiles", "Precision", "Sensitivity", "Specificity")
    for name, figures in classes.items():
        shares = (wording.number(figures[key]) for key in ("precision", "sensitivity", "specificity"))
        table.add_row(Text(name), f"{figures['support']:,}", *shares)
    return table


def _with_columns(first: str, *others: str) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    table.add_column(first, overflow="fold")
    for header in others:
        table.add_column(header, justify="right")
    return table


def _caption(metrics: Mapping[str, Any]) -> list[str]:
    lines = []
    if (error := metrics.get("calibration_error")) is not None:
        lines.append(f"Calibration error: {wording.number(error)}.")
    if tiles := metrics.get("tiles"):
        figures = ", ".join(f"{name} {wording.number(tiles[key])}" for key, name in wording.TILE_FIGURES.items())
        lines.append(f"{tiles['n']:,} tiles: {figures}.")
    if metrics.get("mcnemar"):
        lines.append(wording.mcnemar_sentence(metrics["mcnemar"]))
    if metrics.get("panel"):
        lines.append(wording.panel_sentence(metrics["panel"]))
    lines += wording.remarks(metrics)
    if problems := metrics.get("problems"):
        lines.append(f"Problems in the data, listed in the report: {len(problems):,}.")
    return lines
