"""metrics.json, and a report that needs no other file."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from napari_panda.files import write_text
from training.evaluation import wording
from training.evaluation.pairing import EvaluationError
from training.tables import Problem

MAX_PROBLEMS_SHOWN = 200
MAX_LABS_DRAWN = 24


def write_report(
    out: Path, metrics: Mapping[str, Any], *, title: str, curves: Mapping[str, Path] | None = None
) -> None:
    """Write `out`/metrics.json and `out`/report.html.

    `metrics` may hold the keys of `measure`, and `tiles`, `notes`, `problems`, `mcnemar` and `panel`.
    `curves` maps a caption to a CSV log with an `epoch` column and columns named `train_*` and `val_*`.
    """
    without_nan = json.loads(json.dumps(metrics, default=_as_json), parse_constant=lambda _: None)
    page = _page(without_nan, title, curves or {})
    try:
        write_text(Path(out) / "metrics.json", json.dumps(without_nan, indent=2) + "\n")
        write_text(Path(out) / "report.html", page)
    except OSError as error:
        raise EvaluationError(f"The report cannot be written to {out}: {error}. Choose another folder.") from error


def _as_json(value: object) -> object:
    if isinstance(value, Problem):
        return asdict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot go in metrics.json")


def _page(metrics: dict[str, Any], title: str, curves: Mapping[str, Path]) -> str:
    from training.evaluation import plots  # matplotlib takes a second to import

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("training.evaluation", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=wording.number, interval=wording.interval, thousands="{:,}".format)
    groups = wording.slide_groups(metrics)
    drawn = groups[: MAX_LABS_DRAWN + 1]
    return environment.get_template("report.html").render(
        title=title,
        metrics=metrics,
        wording=wording,
        groups=groups,
        drawn=drawn,
        lab_plot=plots.lab_plot(drawn) if len(drawn) > 1 else None,
        reliability_plot=plots.reliability_plot(metrics["reliability"]) if metrics.get("reliability") else None,
        curves={caption: plots.curves_plot(log) for caption, log in curves.items()},
        max_problems=MAX_PROBLEMS_SHOWN,
    )
