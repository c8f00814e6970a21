"""Fitting a model's calibration, its thresholds and its range of grades to labelled slides."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from napari_panda.models.distributions import GRADES, calibrated
from napari_panda.models.spec import Calibration
from napari_panda.results.outcome import Outcome
from training.data.folds import patient_folds
from training.errors import TrainingError
from training.held_out.conformal import novelty_limit, with_guarantees
from training.held_out.predictions import Outcomes, answers_of, with_calibration
from training.tables import Label

FEWEST_SLIDES = 20
CROSS_FITS = 5
TEMPERATURES = (0.5, 8.0)
BIAS_PRIOR = 1.0  # the standard deviation of each grade's bias, which keeps a few dozen slides from overfitting
SHIFT_PRIOR = 1.0  # that of a lean towards higher or lower grades, and of one towards cancer


def fit_calibration(
    outcomes: Outcomes,
    labels: Sequence[Label],
    kind: str,
    *,
    with_bias: bool,
    sensitivity: float | None = None,
    score_map: Mapping[float, tuple[float, ...]] | None = None,
) -> Calibration:
    """Maximum likelihood. Without a bias the calibration learns nothing of how common each grade was.

    A model's own `score_map` is kept, and the rest is fitted on top of it.
    """
    grades = {label.image_id: label.isup for label in labels}
    graded = answers_of(outcomes)
    base = Calibration(score_map=score_map or {})
    uncalibrated = np.array([answer.uncalibrated for answer in graded.values()])
    mapped, truth = base.mapped(uncalibrated), np.array([grades[name] for name in graded])
    fitted_on = f"a temperature{' and a bias for each grade' * with_bias}, fitted on {len(graded):,} {kind}"
    leans = np.array([GRADES - GRADES.mean(), (GRADES > 0) - 0.5])
    shapes = np.vstack([BIAS_PRIOR * np.eye(len(GRADES)), SHIFT_PRIOR * leans]) if with_bias else np.zeros((0, 6))

    def cost(values: NDArray) -> float:
        distribution = calibrated(mapped, math.exp(values[0]), values[1:] @ shapes)
        return float(-np.log(distribution[np.arange(len(truth)), truth]).sum() + (values**2).sum() / 2)

    bounds = [tuple(np.log(TEMPERATURES))] + [(-10, 10)] * len(shapes)
    best = minimize(cost, np.zeros(1 + len(shapes)), bounds=bounds).x
    temperature, bias = round(math.exp(best[0]), 4), (best[1:] @ shapes).round(4)
    fitted = {"temperature": temperature, "bias": tuple(bias.tolist()), "fitted_on": fitted_on}
    fitted["novelty_limit"] = novelty_limit([answer.novelty for answer in graded.values() if answer.novelty])
    if sensitivity is not None:
        refused = sum(grades[name] > 0 for name in outcomes if name not in graded)
        cancer = 1 - calibrated(mapped, temperature, bias)[:, 0]
        fitted["operating_point"] = operating_point(cancer, truth > 0, sensitivity, refused)
    return with_guarantees(base.model_copy(update=fitted), uncalibrated, truth)


def out_of_fold_calibration(outcomes: Outcomes, labels: Sequence[Label]) -> Calibration:
    if len(answers_of(outcomes)) < FEWEST_SLIDES:
        return Calibration()
    return fit_calibration(outcomes, labels, "out-of-fold slides", with_bias=False)


def cross_fitted(
    outcomes: Outcomes, labels: Sequence[Label], fit: Callable[[Outcomes, Sequence[Label]], Calibration]
) -> dict[str, Outcome]:
    """Each outcome under a calibration that was fitted without its patient, so that figures do not flatter it."""
    folds, fitted = patient_folds(labels, CROSS_FITS), dict(outcomes)
    for fold in set(folds.values()):
        inside = {name: outcome for name, outcome in outcomes.items() if folds[name] == fold}
        others = {name: outcome for name, outcome in outcomes.items() if name not in inside}
        fitted |= with_calibration(inside, fit(others, labels))
    return fitted


def operating_point(cancer: NDArray, is_cancer: NDArray, sensitivity: float, refused: int = 0) -> float:
    """The threshold that finds this share of these cancers, halfway to the next slide below.

    `refused` cancers count as not found, so the others must make up for them as far as they can.
    """
    if not is_cancer.any():
        raise TrainingError("An operating point needs slides with cancer, and there are none.")
    found = np.sort(cancer[is_cancer])[::-1]
    needed = math.ceil(round(sensitivity * (len(found) + refused), 9))
    lowest = found[np.clip(needed, 1, len(found)) - 1]
    return float(np.clip((lowest + cancer[cancer < lowest].max(initial=0)) / 2, 1e-12, 1 - 1e-12))
