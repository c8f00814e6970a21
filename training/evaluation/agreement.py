"""Confusion matrices and quadratic weighted kappa, for one matrix or a stack of them."""

import math

import numpy as np
from numpy.typing import ArrayLike

GRADES = 6


def confusion_matrix(truth: ArrayLike, predicted: ArrayLike, classes: int = GRADES) -> np.ndarray:
    """Counts with a row for each true class, whether or not it occurs."""
    pairs = np.array([truth, predicted])
    if not np.isin(pairs, range(classes)).all():
        raise ValueError(f"classes must be whole numbers from 0 to {classes - 1}")
    rows, columns = pairs.astype(int)
    return np.bincount(rows * classes + columns, minlength=classes**2).reshape(classes, classes)


def kappa_of(confusions: np.ndarray) -> np.ndarray:
    """QWK over the last two axes; nan where chance alone would agree fully."""
    classes = np.arange(confusions.shape[-1])
    weights = np.subtract.outer(classes, classes) ** 2.0
    observed = (confusions * weights).sum(axis=(-2, -1)) * confusions.sum(axis=(-2, -1))
    by_chance = (confusions.sum(axis=-1) @ weights * confusions.sum(axis=-2)).sum(axis=-1)
    return 1 - ratio(observed, by_chance)


def qwk(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Quadratic weighted kappa over all six grades; nan when undefined."""
    return float(kappa_of(confusion_matrix(truth, predicted)))


def ratio(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """part / whole, and nan where whole is 0."""
    return np.divide(part, np.where(np.equal(whole, 0), np.nan, whole))


def defined(value: float | np.ndarray) -> float | None:
    """The value as JSON can hold it."""
    return float(value) if math.isfinite(value) else None
