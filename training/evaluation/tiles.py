"""The figures for tiles classed as benign or as a Gleason pattern."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from training.evaluation.agreement import confusion_matrix, defined, kappa_of, ratio

CLASSES = ("benign", "3", "4", "5")


def measure_tiles(truth: ArrayLike, probabilities: ArrayLike) -> dict[str, Any]:
    """`probabilities` is (n, 4), for benign and patterns 3, 4 and 5; `truth` indexes those columns."""
    truth, probabilities = np.asarray(truth), np.asarray(probabilities, dtype=float)
    if probabilities.shape != (len(truth), len(CLASSES)) or not np.isfinite(probabilities).all():
        raise ValueError(f"probabilities must be finite, with shape ({len(truth)}, 4), and have {probabilities.shape}")
    confusion = confusion_matrix(truth, probabilities.argmax(axis=1), len(CLASSES))
    right, support, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    others = len(truth) - support
    return {
        "n": len(truth),
        "accuracy": defined(ratio(right.sum(), len(truth))),
        "cancer_auc": _cancer_auc(truth > 0, -probabilities[:, 0]),
        "pattern_qwk": defined(kappa_of(confusion)),
        "classes": {
            name: {
                "precision": defined(ratio(right[index], called[index])),
                "sensitivity": defined(ratio(right[index], support[index])),
                "specificity": defined(ratio(others[index] - called[index] + right[index], others[index])),
                "support": int(support[index]),
            }
            for index, name in enumerate(CLASSES)
        },
        "confusion": confusion.tolist(),
    }


def _cancer_auc(is_cancer: np.ndarray, suspicion: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(is_cancer, suspicion)) if 0 < is_cancer.sum() < len(is_cancer) else None
