"""Label distributions, and how a head's output becomes probabilities of the six grades.

Every function takes any leading axes; the last one is the distribution.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, softmax

Probabilities = NDArray[np.float64]
GRADES = np.arange(6)
PATTERNS = (0, 3, 4, 5)  # 0 is benign
PROBABILITY_FLOOR = 2e-3
UNSMOOTHING_STEPS = 60
RANGE_COVERAGE = 0.9


@cache
def label_targets(bins: int, sigma: float) -> Probabilities:
    """Row y is the Gaussian over the bins that stands for label y, 0 to 5."""
    distance = np.arange(bins) - GRADES[:, None] * (bins - 1) / 5
    return softmax(-(distance**2) / (2 * sigma**2), axis=1)


def unsmooth(curve: Probabilities, sigma: float, labels: Sequence[int] = range(6)) -> Probabilities:
    """The probabilities of the labels whose mixture of targets explains an LDL curve best.

    Summing bins would leave even a perfect model unsure. Least squares gives the start, and expectation
    maximisation then lowers the same KL divergence that training does.
    """
    targets = label_targets(curve.shape[-1], sigma)[list(labels)]
    weights = normalised(np.clip(curve @ np.linalg.pinv(targets), 1e-4, None))
    for _ in range(UNSMOOTHING_STEPS):
        weights = weights * ((curve / (weights @ targets + 1e-30)) @ targets.T)
    return normalised(weights)


def difference_cumulative(at_least: Probabilities) -> Probabilities:
    """From P(label ≥ 1) … P(label ≥ 5), sorted to be monotone, which keeps their sum."""
    falling = np.sort(at_least, axis=-1)[..., ::-1]
    return -np.diff(falling, axis=-1, prepend=1.0, append=0.0)


def calibrated(distribution: Probabilities, temperature: float, bias: ArrayLike) -> Probabilities:
    return softmax(np.log(distribution + PROBABILITY_FLOOR) / temperature + np.asarray(bias), axis=-1)


def from_score(score: ArrayLike, logits: Mapping[float, Sequence[float]]) -> Probabilities:
    """The distribution for a continuous grade, from the logits at a few such grades."""
    knots = sorted(logits)
    columns = np.transpose([logits[knot] for knot in knots])
    return softmax(np.stack([np.interp(np.asarray(score), knots, column) for column in columns], axis=-1), axis=-1)


def median_grade(distribution: ArrayLike, operating_point: float = 0.5) -> NDArray[np.int_]:
    """0 when cancer is less likely than the operating point, and otherwise the median, at least 1."""
    shares = np.asarray(distribution)
    median = (shares.cumsum(axis=-1) < 0.5).sum(axis=-1)
    return np.where(shares[..., 1:].sum(axis=-1) < operating_point, 0, median.clip(1, 5))


def plausibility(distribution: ArrayLike, grade: ArrayLike) -> Probabilities:
    """For each grade, the highest level at which it is still in the range around the chosen `grade`.

    A range holds the chosen grade, every grade whose probability reaches the level, and all between them.
    """
    peaks = np.where(np.asarray(grade)[..., None] == GRADES, 1.0, distribution)
    return np.minimum(np.maximum.accumulate(peaks, -1), np.maximum.accumulate(peaks[..., ::-1], -1)[..., ::-1])


def grade_range(distribution: ArrayLike, grade: int, level: float | None) -> tuple[int, int]:
    """The lowest and highest plausible grade. Without a fitted `level`, the run that holds 90% of the distribution."""
    levels, shares = plausibility(distribution, grade), np.asarray(distribution)
    if level is None:
        level = max((one for one in levels if shares[levels >= one].sum() >= RANGE_COVERAGE), default=0.0)
    inside = np.flatnonzero(levels >= level)
    return int(inside[0]), int(inside[-1])


def expected_grade(distribution: ArrayLike) -> Probabilities:
    return np.asarray(distribution) @ GRADES


def uncertainty(distribution: Probabilities) -> Probabilities:
    """Entropy, from 0 (one class is certain) to 1 (all are equally likely)."""
    return entr(distribution).sum(axis=-1) / np.log(distribution.shape[-1])


def normalised(weights: Probabilities) -> Probabilities:
    return weights / weights.sum(axis=-1, keepdims=True)
