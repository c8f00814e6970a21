"""95% intervals from a bootstrap over patients."""

from collections.abc import Callable

import numpy as np
from scipy.stats import binomtest

from training.evaluation.agreement import GRADES, kappa_of, ratio

RESAMPLES_AT_ONCE = 250

Proportion = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Confusion matrices -> how many slides were right, and out of how many."""


class Bootstrap:
    """Resamples of a study, from one confusion matrix for each patient."""

    def __init__(self, patients: np.ndarray, resamples: int, seed: int) -> None:
        self.patients = patients
        self.total = patients.sum(axis=0)
        # Patients with equal matrices are interchangeable, so it is enough to draw how many there are of each kind.
        kinds, counts = np.unique(patients.reshape(len(patients), -1), axis=0, return_counts=True)
        generator = np.random.default_rng(seed)
        self.resampled = np.empty((resamples, GRADES, GRADES))
        for start in range(0, resamples, RESAMPLES_AT_ONCE):
            block = self.resampled[start : start + RESAMPLES_AT_ONCE]
            draws = generator.multinomial(len(patients), counts / len(patients), size=len(block))
            block[:] = (draws @ kinds.astype(float)).reshape(block.shape)

    def kappa_interval(self) -> list[float] | None:
        kappa = float(kappa_of(self.total))
        bounds = _percentiles(kappa_of(self.resampled))
        if len(self.patients) < 2 or not bounds:
            return None
        if kappa == 1:
            # No resample can hold an error. Were a share s of patients graded at random, kappa would be 1 - s.
            return _wilson(len(self.patients), len(self.patients))
        return [min(kappa, *bounds), max(kappa, *bounds)]

    def proportion_interval(self, proportion: Proportion) -> list[float] | None:
        """The bootstrap's interval, widened to Wilson's, which keeps its width when errors are few or none."""
        right, out_of = map(int, proportion(self.total))
        if out_of == 0:
            return None
        if right in (0, out_of):
            patients = int(np.count_nonzero(proportion(self.patients)[1]))
            return _wilson(patients if right else 0, patients)
        bounds = _wilson(right, out_of) + _percentiles(ratio(*proportion(self.resampled)))
        return [min(bounds), max(bounds)]


def _percentiles(values: np.ndarray) -> list[float]:
    values = values[np.isfinite(values)]
    return np.percentile(values, [2.5, 97.5]).tolist() if values.size else []


def _wilson(right: int, out_of: int) -> list[float]:
    return [float(bound) for bound in binomtest(right, out_of).proportion_ci(method="wilson")]
