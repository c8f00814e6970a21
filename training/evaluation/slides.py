"""The figures for a set of graded slides, overall and by lab."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from training.evaluation.agreement import GRADES, defined, kappa_of, ratio
from training.evaluation.intervals import Bootstrap
from training.evaluation.pairing import by_label_id, pair
from training.evaluation.reliability import measure_calibration
from training.tables import Label, Prediction

NO_LAB = "(no lab)"
MATRIX = (-2, -1)


def measure(
    labels: Sequence[Label],
    predictions: Sequence[Prediction],
    *,
    refused: Collection[str] = (),
    seed: int = 0,
    resamples: int = 2000,
) -> dict[str, Any]:
    """Agreement with the labels, ready for JSON: an undefined figure is None. Cancer is ISUP 1 or more.

    `refused` names the slides that got no grade. Their cancers count as not found, and their benign as not cleared.
    """
    pairs, missed = pair(labels, predictions), by_label_id(labels, dict.fromkeys(refused))
    ungraded = [label for label in labels if label.image_id in missed]
    labs = sorted({label.lab or NO_LAB for label, _ in pairs}) if any(label.lab for label, _ in pairs) else []

    def of_lab(lab: str) -> dict[str, Any]:
        own = [both for both in pairs if (both[0].lab or NO_LAB) == lab]
        return _figures(own, [label for label in ungraded if (label.lab or NO_LAB) == lab], seed, resamples)

    return {
        **_figures(pairs, ungraded, seed, resamples),
        "labels_without_prediction": len(labels) - len(pairs),
        "predictions_without_label": len(predictions) - len(pairs),
        "seed": seed,
        "resamples": resamples,
        "by_lab": {lab: of_lab(lab) for lab in labs},
    }


def _figures(
    pairs: Sequence[tuple[Label, Prediction]], refused: Sequence[Label], seed: int, resamples: int
) -> dict[str, Any]:
    def resampled(of_graded: Callable[[Label, Prediction], int], of_refused: int | None = None) -> Bootstrap:
        answers = [(label, of_graded(label, prediction)) for label, prediction in pairs]
        answers += [(label, of_refused) for label in refused if of_refused is not None]
        return Bootstrap(_confusion_by_patient(answers), resamples, seed)

    grades = resampled(lambda _, one: one.isup)
    figures: dict[str, Any] = {
        "n": len(pairs),
        "refused": len(refused),
        "patients": len(grades.patients) if any(label.patient for label, _ in pairs) else None,
        "qwk": defined(kappa_of(grades.total)),
        "qwk_ci": grades.kappa_interval(),
    }
    shares = {
        "accuracy": (grades, _accuracy),
        "sensitivity": (resampled(lambda _, one: one.isup, of_refused=0) if refused else grades, _sensitivity),
        "specificity": (grades, _specificity),
    }
    if all(one.call for _, one in pairs):
        shares["rule_out_sensitivity"] = resampled(lambda _, one: int(one.call != "benign"), 0), _sensitivity
        shares["benign_cleared"] = resampled(lambda _, one: int(one.call != "benign"), 1), _specificity
    if len(ranges := [one.isup_range for _, one in pairs if one.isup_range]) == len(pairs):
        shares["range_coverage"] = resampled(_nearest_in_range), _accuracy
        figures["range_width"] = float(np.mean([high - low + 1 for low, high in ranges]))
    for name, (bootstrap, proportion) in shares.items():
        figures[name] = defined(ratio(*proportion(bootstrap.total)))
        figures[f"{name}_ci"] = bootstrap.proportion_interval(proportion)
    return {**figures, "confusion": grades.total.tolist(), **measure_calibration(pairs)}


def _accuracy(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.trace(counts, axis1=-2, axis2=-1), counts.sum(axis=MATRIX)


def _sensitivity(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return counts[..., 1:, 1:].sum(axis=MATRIX), counts[..., 1:, :].sum(axis=MATRIX)


def _specificity(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return counts[..., 0, 0], counts[..., 0, :].sum(axis=-1)


def _nearest_in_range(label: Label, prediction: Prediction) -> int:
    assert prediction.isup_range
    return int(np.clip(label.isup, *prediction.isup_range))


def _confusion_by_patient(answers: Sequence[tuple[Label, int]]) -> np.ndarray:
    """A slide without a patient counts as a patient of its own."""
    numbers: dict[str | int, int] = {}
    cells = [
        (numbers.setdefault(label.patient or position, len(numbers)), label.isup, grade)
        for position, (label, grade) in enumerate(answers)
    ]
    confusions = np.zeros((len(numbers), GRADES, GRADES), dtype=int)
    np.add.at(confusions, tuple(np.transpose(cells)), 1)
    return confusions
