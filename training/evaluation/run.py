"""From tables on disk to a report."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from training.evaluation.comparison import mcnemar, panel_test
from training.evaluation.pairing import pair
from training.evaluation.report import write_report
from training.evaluation.slides import measure
from training.tables import Label, Prediction, Problem, read_labels, read_panel, read_prediction_table

TOO_MANY_FOR_NO_ERROR = 20


def evaluate(
    labels_path: Path,
    predictions_path: Path,
    out: Path,
    *,
    column: str | None = None,
    against: Path | None = None,
    panel: Path | None = None,
    seed: int = 0,
    notes: Sequence[str] = (),
    problems: Sequence[Problem] = (),
) -> dict[str, Any]:
    """Measure and compare, write `out`/metrics.json and `out`/report.html, and return the metrics.

    `notes` and `problems` are the caller's own, to be shown with those found here.
    """
    labels, label_problems = read_labels(labels_path, keep_contradictions=True)
    table = read_prediction_table(predictions_path, column=column)
    name = Path(predictions_path).name
    metrics = measure(labels, table.predictions, refused=table.refused, seed=seed)
    metrics |= {"labels": Path(labels_path).name, "predictions": name, "column": table.column}
    metrics |= {"mcnemar": None, "panel": None, "notes": [*notes, *_cautions(metrics, name)]}
    found = [*problems, *label_problems, *table.problems]
    found += _unmatched(labels, table.predictions, metrics["labels"], name, already=found)

    if against is not None:
        rival = read_prediction_table(against)
        rival_name = str(against) if Path(against).name == name else Path(against).name
        names = {"first": name, "second": rival_name, "second_column": rival.column}
        metrics["mcnemar"] = names | mcnemar(labels, table.predictions, rival.predictions)
        found += rival.problems
    if panel is not None:
        readers, panel_problems = read_panel(panel)
        metrics["panel"] = panel_test(labels, {name: table.predictions}, readers, seed)
        found += panel_problems

    metrics["problems"] = [asdict(problem) for problem in dict.fromkeys(found)]
    write_report(out, metrics, title=f"Evaluation of {name}")
    return metrics


def _cautions(metrics: dict[str, Any], name: str) -> list[str]:
    if metrics["accuracy"] == 1 and metrics["n"] >= TOO_MANY_FOR_NO_ERROR:
        return [f"Every grade equals its label. Check that {metrics['column']!r} of {name} holds predictions."]
    return []


def _unmatched(
    labels: Sequence[Label],
    predictions: Sequence[Prediction],
    labels_name: str,
    predictions_name: str,
    already: Sequence[Problem],
) -> list[Problem]:
    """The slides that are in one table only, unless a reported problem explains it."""
    explained = {problem.image_id for problem in already if not problem.action.startswith("kept")}
    explained |= {slide.image_id for both in pair(labels, predictions) for slide in both}
    sides: list[tuple[Sequence[Label | Prediction], str, str]] = [
        (labels, labels_name, "the slide has no prediction"),
        (predictions, predictions_name, "the slide has no label"),
    ]
    return [
        Problem(where, slide.image_id, cause, "left out")
        for slides, where, cause in sides
        for slide in slides
        if slide.image_id not in explained
    ]
