"""Fitting a model's calibration and operating point to labelled slides."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from napari_panda.models.distributions import GRADES, calibrated
from napari_panda.models.spec import Calibration
from training.errors import TrainingError
from training.held_out.predictions import Outcomes, answers_of
from training.tables import Label

FEWEST_SLIDES = 20
TEMPERATURES = (0.5, 8.0)
BIAS_PRIOR = 1.0  # the standard deviation of each grade's bias, which keeps a few dozen slides from overfitting
SHIFT_PRIOR = 1.0  # that of a lean towards higher or lower grades, and of one towards cancer


def fit_calibration(
    outcomes: Outcomes, labels: Sequence[Label], kind: str, *, with_bias: bool, sensitivity: float | None = None
) -> Calibration:
    """Maximum likelihood. Without a bias the calibration learns nothing of how common each grade was."""
    grades = {label.image_id: label.isup for label in labels}
    graded = answers_of(outcomes)
    uncalibrated = np.array([answer.uncalibrated for answer in graded.values()])
    truth = np.array([grades[name] for name in graded])
    fitted_on = f"a temperature{' and a bias for each grade' * with_bias}, fitted on {len(graded):,} {kind}"
    leans = np.array([GRADES - GRADES.mean(), (GRADES > 0) - 0.5])
    shapes = np.vstack([BIAS_PRIOR * np.eye(len(GRADES)), SHIFT_PRIOR * leans]) if with_bias else np.zeros((0, 6))

    def cost(values: NDArray) -> float:
        distribution = calibrated(uncalibrated, math.exp(values[0]), values[1:] @ shapes)
        return float(-np.log(distribution[np.arange(len(truth)), truth]).sum() + (values**2).sum() / 2)

    bounds = [tuple(np.log(TEMPERATURES))] + [(-10, 10)] * len(shapes)
    best = minimize(cost, np.zeros(1 + len(shapes)), bounds=bounds).x
    temperature, bias = round(math.exp(best[0]), 4), (best[1:] @ shapes).round(4)
    point = 0.5
    if sensitivity is not None:
        point = operating_point(1 - calibrated(uncalibrated, temperature, bias)[:, 0], truth > 0, sensitivity)
    return Calibration(temperature=temperature, bias=tuple(bias.tolist()), operating_point=point, fitted_on=fitted_on)


def out_of_fold_calibration(outcomes: Outcomes, labels: Sequence[Label]) -> Calibration:
    if len(answers_of(outcomes)) < FEWEST_SLIDES:
        return Calibration()
    return fit_calibration(outcomes, labels, "out-of-fold slides", with_bias=False)


def operating_point(cancer: NDArray, is_cancer: NDArray, sensitivity: float) -> float:
    """The threshold that finds this share of these cancers, halfway to the next slide below."""
    if not is_cancer.any():
        raise TrainingError("An operating point needs slides with cancer, and there are none.")
    found = np.sort(cancer[is_cancer])[::-1]
    lowest = found[max(1, math.ceil(round(sensitivity * len(found), 9))) - 1]
    return float(np.clip((lowest + cancer[cancer < lowest].max(initial=0)) / 2, 1e-12, 1 - 1e-12))
