"""The figures for a set of graded slides, overall and by lab."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from training.evaluation.agreement import GRADES, defined, kappa_of, ratio
from training.evaluation.intervals import Bootstrap, Proportion
from training.evaluation.pairing import pair
from training.evaluation.reliability import measure_calibration
from training.tables import Label, Prediction

NO_LAB = "(no lab)"
MATRIX = (-2, -1)
PROPORTIONS: dict[str, Proportion] = {
    "accuracy": lambda counts: (np.trace(counts, axis1=-2, axis2=-1), counts.sum(axis=MATRIX)),
    "sensitivity": lambda counts: (counts[..., 1:, 1:].sum(axis=MATRIX), counts[..., 1:, :].sum(axis=MATRIX)),
    "specificity": lambda counts: (counts[..., 0, 0], counts[..., 0, :].sum(axis=-1)),
}


def measure(
    labels: Sequence[Label], predictions: Sequence[Prediction], *, seed: int = 0, resamples: int = 2000
) -> dict[str, Any]:
    """Agreement with the labels, ready for JSON: an undefined figure is None. Cancer is ISUP 1 or more."""
    pairs = pair(labels, predictions)
    labs: dict[str, list[tuple[Label, Prediction]]] = defaultdict(list)
    if any(label.lab for label, _ in pairs):
        for label, prediction in pairs:
            labs[label.lab or NO_LAB].append((label, prediction))
    return {
        **_figures(pairs, seed, resamples),
        "labels_without_prediction": len(labels) - len(pairs),
        "predictions_without_label": len(predictions) - len(pairs),
        "seed": seed,
        "resamples": resamples,
        "by_lab": {lab: _figures(labs[lab], seed, resamples) for lab in sorted(labs)},
    }


def _figures(pairs: Sequence[tuple[Label, Prediction]], seed: int, resamples: int) -> dict[str, Any]:
    bootstrap = Bootstrap(_confusion_by_patient(pairs), resamples, seed)
    figures: dict[str, Any] = {
        "n": len(pairs),
        "patients": len(bootstrap.patients) if any(label.patient for label, _ in pairs) else None,
        "qwk": defined(kappa_of(bootstrap.total)),
        "qwk_ci": bootstrap.kappa_interval(),
    }
    for name, proportion in PROPORTIONS.items():
        figures[name] = defined(ratio(*proportion(bootstrap.total)))
        figures[f"{name}_ci"] = bootstrap.proportion_interval(proportion)
    return {**figures, "confusion": bootstrap.total.tolist(), **measure_calibration(pairs)}


def _confusion_by_patient(pairs: Sequence[tuple[Label, Prediction]]) -> np.ndarray:
    """A slide without a patient counts as a patient of its own."""
    numbers: dict[str | int, int] = {}
    cells = [
        (numbers.setdefault(label.patient or position, len(numbers)), label.isup, prediction.isup)
        for position, (label, prediction) in enumerate(pairs)
    ]
    confusions = np.zeros((len(numbers), GRADES, GRADES), dtype=int)
    np.add.at(confusions, tuple(np.transpose(cells)), 1)
    return confusions
