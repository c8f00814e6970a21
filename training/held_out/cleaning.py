"""Labels that a model's out-of-fold prediction puts in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_panda.errors import PandaError
from napari_panda.files import write_csv
from napari_panda.models.distributions import expected_grade
from training.evaluation.pairing import pair
from training.tables import Label, Prediction

COLUMNS = ("image_id", "isup_grade", "gleason_score", "predicted_grade", "expected_grade", "gap", "lab", "patient")


@dataclass(frozen=True)
class Suspect:
    """A slide whose label `isup` lies `gap` away from the continuous grade `score`."""

    image_id: str
    isup: int
    predicted: int
    score: float
    gap: float
    gleason: str | None
    lab: str
    patient: str


def find_suspects(labels: Sequence[Label], predictions: Sequence[Prediction], gap: float = 1.6) -> list[Suspect]:
    """The slides whose continuous grade is further than `gap` from the label, worst first."""
    if not gap >= 0:
        raise PandaError(f"The gap is a distance in ISUP grades and must be 0 or more, not {gap}.")
    suspects = []
    for label, prediction in pair(labels, predictions):
        score = continuous_grade(prediction)
        distance = round(abs(score - label.isup), 9)  # so that 4.4 is exactly 1.4 from 3
        if distance > gap:
            details = (label.gleason, label.lab, label.patient)
            suspects.append(Suspect(label.image_id, label.isup, prediction.isup, score, distance, *details))
    return sorted(suspects, key=lambda suspect: (-suspect.gap, suspect.image_id))


def continuous_grade(prediction: Prediction) -> float:
    """The system's own score, else the expected grade of its distribution, else its grade."""
    if prediction.score is not None:
        return prediction.score
    if prediction.distribution is not None:
        return float(expected_grade(prediction.distribution))
    return float(prediction.isup)


def write_suspects(path: Path, suspects: Iterable[Suspect]) -> None:
    """Write a table to review. Its headers let it be read back as labels, or as predictions."""
    rows = (
        {
            "image_id": suspect.image_id,
            "isup_grade": suspect.isup,
            "gleason_score": suspect.gleason,
            "predicted_grade": suspect.predicted,
            "expected_grade": round(suspect.score, 4),
            "gap": round(suspect.gap, 4),
            "lab": suspect.lab,
            "patient": suspect.patient,
        }
        for suspect in suspects
    )
    try:
        write_csv(Path(path), COLUMNS, rows)
    except OSError as error:
        raise PandaError(f"The suspects cannot be written to {path}: {error}. Choose another file.") from error
