"""Figures as text, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

UNDEFINED = "–"
CALL_FIGURES = {
    "rule_out_sensitivity": "Cancers graded and not called benign",
    "benign_cleared": "Benign slides cleared",
    "range_coverage": "Ranges that hold the true grade",
    "range_width": "Grades in a range",
}
SLIDE_FIGURES = {
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_error": "Calibration error",
}
TILE_FIGURES = {"accuracy": "Accuracy", "cancer_auc": "Cancer AUC", "pattern_qwk": "Pattern QWK"}


def number(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.3f}"


def interval(bounds: list[float] | None) -> str:
    return f"{number(bounds[0])} to {number(bounds[1])}" if bounds else ""


def p_value(p: float | None) -> str:
    if p is None:
        return "p undefined"
    return "p < 0.0001" if p < 0.0001 else f"p = {p:.2g}"


def slide_groups(metrics: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """All slides, then each lab if there are several. Empty for a model that grades only tiles."""
    if "confusion" not in metrics:
        return []
    labs = metrics.get("by_lab") or {}
    return [("All", metrics), *(labs.items() if len(labs) > 1 else ())]


def remarks(metrics: Mapping[str, Any]) -> list[str]:
    """What a reader must know to judge the figures."""
    lines = []
    if column := metrics.get("column"):
        source = "the probabilities" if column == "probabilities" else f"the column {column!r}"
        lines.append(f"Grades are from {source} of {metrics.get('predictions', 'the predictions')}.")
    if calls := [
        f"{name}: {number(metrics[key])}." for key, name in CALL_FIGURES.items() if metrics.get(key) is not None
    ]:
        lines.append(" ".join(calls))
    if refused := metrics.get("refused", 0):
        lines.append(f"Slides that got no grade: {refused:,}. In every sensitivity, their cancers count as not found.")
    if count := metrics.get("labels_without_prediction", 0) - refused:
        lines.append(f"Labelled slides without a prediction, which no figure includes: {count:,}.")
    if count := metrics.get("predictions_without_label"):
        lines.append(f"Predictions without a label: {count:,}.")
    if 0 < metrics.get("calibration_n", 0) < metrics.get("n", 0):
        lines.append(f"Calibration is measured on the slides that have probabilities: {metrics['calibration_n']:,}.")
    return [*lines, *(metrics.get("notes") or ())]


def mcnemar_sentence(test: Mapping[str, Any]) -> str:
    return (
        f"Of {test['n']:,} slides, {test['only_first_right']:,} are right only in "
        f"{test.get('first', 'the first system')} and {test['only_second_right']:,} only in "
        f"{test.get('second', 'the second')} (McNemar's exact test, {p_value(test['p'])})."
    )


def panel_sentence(test: Mapping[str, Any]) -> str:
    sentence = (
        f"On {test['n']:,} slides, mean QWK is {number(test['systems_mean_qwk'])} against the readers' "
        f"{number(test['readers_mean_qwk'])} (permutation test, {p_value(test['p'])})."
    )
    if (test["smallest_p"] or 0) >= 0.05:
        sentence += f" With so few readers, p cannot fall below {test['smallest_p']:.2g}."
    return sentence
