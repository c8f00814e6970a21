"""A result in words, the same in the panel and the terminal."""

import numpy as np

from napari_panda.grading.gleason import BENIGN
from napari_panda.grading.result import Grading
from napari_panda.grading.tile_scores import TileScores

RESEARCH_USE = "Research use, not for diagnosis"
GRADE_LABELS = ("Benign", "ISUP 1", "ISUP 2", "ISUP 3", "ISUP 4", "ISUP 5")
SCORE_LABELS = ("", "3+3", "3+4", "4+3", "8", "9–10")


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def grade_name(isup: int) -> str:
    return f"ISUP grade {isup}" if isup else "Benign"


def headline(result: Grading) -> str:
    if result.gleason in (None, BENIGN):
        return grade_name(result.isup)
    return f"{grade_name(result.isup)} · Gleason {result.gleason}"


def cautions(result: Grading) -> list[str]:
    """Where the headline alone would mislead."""
    lines = []
    if (rival := result.close_call) is not None:
        if 0 in (rival, result.isup):
            lines.append(f"Close call between benign and cancer (ISUP {max(rival, result.isup)}).")
        else:
            lines.append(f"Close call between ISUP {min(rival, result.isup)} and {max(rival, result.isup)}.")
    point = result.provenance.operating_point
    if point != 0.5 and (result.isup > 0) != (result.cancer_probability >= 0.5):
        lines.append(f"This model calls cancer from a probability of {percent(point)}.")
    elif result.isup and np.argmax(result.distribution) == 0:
        lines.append("Benign has the longest bar, but the cancer grades together are likelier.")
    return lines


def model_line(result: Grading) -> str:
    provenance = result.provenance
    uncalibrated = "" if provenance.calibrated else " Its probabilities are not calibrated."
    return f"Model “{provenance.model}”: {provenance.validation}{uncalibrated}"


def tile_line(tile: TileScores) -> str:
    """The values of a single tile."""
    first = [f"Cancer {percent(tile.cancer[0])}", f"uncertainty {tile.uncertainty[0]:.2f}"]
    if tile.expected_grade is not None:
        first.insert(1, f"grade {tile.expected_grade[0]:.1f}")
    if tile.patterns is None:
        return " · ".join(first)
    shares = (f"{name}: {percent(share)}" for name, share in zip("345", tile.patterns[0, 1:], strict=True))
    return f"{' · '.join(first)}\nPattern {' · '.join(shares)}"
