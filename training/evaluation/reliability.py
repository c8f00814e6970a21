"""How well stated probabilities match what happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from training.tables import Label, Prediction

BINS = 10


def measure_calibration(pairs: Sequence[tuple[Label, Prediction]]) -> dict[str, Any]:
    """Expected calibration errors, of the given grade's probability and of the probability of cancer."""
    grade, cancer = [], []
    for label, prediction in pairs:
        if prediction.distribution is not None:
            grade.append((prediction.distribution[prediction.isup], prediction.isup == label.isup))
            cancer.append((1 - prediction.distribution[0], label.isup > 0))
    if not grade:
        return {"calibration_n": 0, "calibration_error": None, "cancer_calibration_error": None, "reliability": None}
    reliability = {"grade": _binned(grade), "cancer": _binned(cancer)}
    return {
        "calibration_n": len(grade),
        "calibration_error": _error(reliability["grade"]),
        "cancer_calibration_error": _error(reliability["cancer"]),
        "reliability": reliability,
    }


def _binned(forecasts: Sequence[tuple[float, bool]]) -> list[dict[str, float]]:
    stated, happened = np.array(forecasts, dtype=float).T
    bins = np.clip((stated * BINS).astype(int), 0, BINS - 1)
    return [
        {"n": int(inside.sum()), "stated": float(stated[inside].mean()), "observed": float(happened[inside].mean())}
        for inside in (bins == index for index in np.unique(bins))
    ]


def _error(bins: Sequence[dict[str, float]]) -> float:
    gaps = [abs(one["stated"] - one["observed"]) for one in bins]
    return float(np.average(gaps, weights=[one["n"] for one in bins]))
