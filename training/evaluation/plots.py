"""The report's pictures, as SVG data addresses. Text stays text, so the browser's fonts cover any script."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from training.evaluation.wording import SLIDE_FIGURES

BLUE, ORANGE, GREY = "#1f5fa8", "#c8590a", "#8a8f98"
STAGES = {"train": ("training", BLUE), "val": ("validation", ORANGE)}
PANELS_ACROSS = 3
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


@_styled()
def reliability_plot(reliability: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    figure = Figure(figsize=(7, 3.4))
    wordings = {
        "grade": ("Stated probability of the given grade", "Share with that grade"),
        "cancer": ("Stated probability of cancer", "Share with cancer"),
    }
    for axes, (key, (across, up)) in zip(figure.subplots(1, 2), wordings.items(), strict=True):
        stated, observed, counts = (
            np.array([one[name] for one in reliability[key]]) for name in ("stated", "observed", "n")
        )
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        axes.plot(stated, observed, color=BLUE, linewidth=1)
        axes.scatter(stated, observed, s=8 + 150 * counts / counts.max(), color=BLUE, clip_on=False, zorder=3)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up, aspect="equal")
    return _address(figure)


@_styled()
def lab_plot(groups: Sequence[tuple[str, Mapping[str, Any]]]) -> str:
    keys = ("qwk", "accuracy", "sensitivity", "specificity")
    figure = Figure(figsize=(9, 0.8 + 0.3 * len(groups)))
    panels = figure.subplots(1, len(keys), sharey=True)
    for axes, key in zip(panels, keys, strict=True):
        for position, (_, figures) in enumerate(groups):
            colour = BLUE if position else "black"
            if bounds := figures.get(f"{key}_ci"):
                axes.plot(bounds, [position, position], color=colour)
            if figures.get(key) is not None:
                axes.plot(figures[key], position, "o", color=colour, markersize=4)
        axes.set_title(SLIDE_FIGURES[key])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(groups)), [_short(name) for name, _ in groups])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    return _address(figure)


@_styled()
def curves_plot(log: Path) -> str | None:
    """A panel for each logged quantity, averaged by epoch; None if the log holds none."""
    epochs = _by_epoch(log)
    quantities = list(dict.fromkeys(column.partition("_")[2] for column in epochs.columns))
    if not quantities:
        return None
    across, down = min(len(quantities), PANELS_ACROSS), -(-len(quantities) // PANELS_ACROSS)
    figure = Figure(figsize=(3 * across, 2.4 * down))
    for index, quantity in enumerate(quantities, start=1):
        axes = figure.add_subplot(down, across, index)
        for stage, (name, colour) in STAGES.items():
            if (column := f"{stage}_{quantity}") in epochs:
                values = epochs[column].dropna()
                axes.plot(values.index + 1, values, marker="o", markersize=3, color=colour, label=name)
        axes.set(title=_short(quantity.replace("_", " ")), xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.legend(frameon=False)
    return _address(figure)


def _by_epoch(log: Path) -> pd.DataFrame:
    try:
        rows = pd.read_csv(log, on_bad_lines="skip", low_memory=False)
    except (OSError, ValueError):
        return pd.DataFrame()
    if "epoch" not in rows:
        return pd.DataFrame()
    rows = rows.apply(pd.to_numeric, errors="coerce").replace([np.inf, -np.inf], np.nan)
    logged = [column for column in rows.columns if column.startswith(tuple(f"{stage}_" for stage in STAGES))]
    return rows.groupby("epoch")[logged].mean().dropna(axis="columns", how="all")


def _short(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable if len(printable) <= 28 else f"{printable[:27]}…"


def _address(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
