"""The rule-out threshold, the range of grades and the limit of the familiar, by split conformal calibration."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_panda.models.distributions import RANGE_COVERAGE, Probabilities, plausibility
from napari_panda.models.spec import Calibration

MAX_MISSED_CANCERS = 0.02
UNFAMILIAR_SLIDES = 0.1  # the share of held-out slides that lie past the limit


def with_guarantees(calibration: Calibration, uncalibrated: Probabilities, truth: NDArray) -> Calibration:
    """On new slides like these held-out ones, at most 2% of cancers are called benign, and 90% of ranges are right."""
    distributions = calibration.applied(uncalibrated)
    grades = calibration.grade(uncalibrated)
    of_truth = plausibility(distributions, grades)[np.arange(len(truth)), truth]
    fitted = {
        "rule_out": _lower_bound(1 - distributions[truth > 0, 0], MAX_MISSED_CANCERS),
        "range_level": _lower_bound(of_truth, 1 - RANGE_COVERAGE),
    }
    return calibration.model_copy(update=fitted)


def novelty_limit(novelties: Sequence[float]) -> float | None:
    bound = _lower_bound(-np.array(novelties), UNFAMILIAR_SLIDES)
    return -bound if bound else None


def _lower_bound(values: NDArray, risk: float) -> float | None:
    """A new value falls under it with at most this probability. None where there are too few values to say."""
    rank = math.floor(round(risk * (len(values) + 1), 9))
    return float(np.sort(values)[rank - 1]) if rank else None
