"""Label distributions, and how a head's output becomes probabilities of the six grades.

Every function takes any leading axes; the last one is the distribution.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, softmax

Probabilities = NDArray[np.float64]
GRADES = np.arange(6)
PATTERNS = (0, 3, 4, 5)  # 0 is benign
PROBABILITY_FLOOR = 2e-3
UNSMOOTHING_STEPS = 60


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


def decide_grade(distribution: ArrayLike, operating_point: float = 0.5) -> int:
    """Benign when cancer is less likely than the operating point, and otherwise the likeliest of grades 1–5."""
    cancer = np.asarray(distribution)[1:]
    return 0 if cancer.sum() < operating_point else 1 + int(cancer.argmax())


def expected_grade(distribution: ArrayLike) -> Probabilities:
    return np.asarray(distribution) @ GRADES


def uncertainty(distribution: Probabilities) -> Probabilities:
    """Entropy, from 0 (one class is certain) to 1 (all are equally likely)."""
    return entr(distribution).sum(axis=-1) / np.log(distribution.shape[-1])


def normalised(weights: Probabilities) -> Probabilities:
    return weights / weights.sum(axis=-1, keepdims=True)
