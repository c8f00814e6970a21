"""Grading labelled slides as a user would, and the table of the results."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from napari_panda.errors import RefusedError, SlideError
from napari_panda.export.table import GRADE_COLUMNS, PROBABILITY_COLUMNS
from napari_panda.files import write_csv, write_text
from napari_panda.grading.pipeline import grade
from napari_panda.models.distributions import PATTERNS, calibrated, decide_grade, expected_grade
from napari_panda.models.model import TILE_BATCH, Model
from napari_panda.models.spec import Calibration
from napari_panda.slides.slide import open_slide
from training.cluster import Cluster
from training.data.cache import Entry, digest
from training.data.sources import LabelledSlide
from training.tables import Label, Prediction, Problem

HELD_OUT_RECORD = "held_out.json"
MAX_SCORED_TILES = 64  # of one source, evenly spaced


@dataclass(frozen=True)
class Graded:
    image_id: str
    uncalibrated: tuple[float, ...] | None  # None if the slide got no grade
    published_grade: int | None
    message: str = ""

    def prediction(self, calibration: Calibration) -> Prediction:
        distribution = calibrated(np.array(self.uncalibrated), calibration.temperature, calibration.bias)
        isup = decide_grade(distribution, calibration.operating_point)
        return Prediction(self.image_id, isup, tuple(distribution.tolist()), float(expected_grade(distribution)))


def grade_slides(model: Model, slides: Sequence[LabelledSlide], store: Path, cluster: Cluster) -> list[Graded]:
    """Each result is kept in `store`, so that an interrupted pass goes on where it stopped."""
    files = {s.name: store / model.version / f"{digest(s.name, s.fingerprint, s.mpp)}.json" for s in slides}
    missing = cluster.share([slide for slide in slides if not files[slide.name].exists()])
    for slide in cluster.track(missing, "Grading slides", len(missing)):
        write_text(files[slide.name], json.dumps(asdict(_grade(model, slide))))
    cluster.gather([])
    return [Graded(**json.loads(files[slide.name].read_bytes())) for slide in slides]


def score_labelled_tiles(model: Model, entries: Sequence[Entry], cluster: Cluster) -> tuple[np.ndarray, np.ndarray]:
    """The class of each tile that has a certain one, and the model's probabilities for it."""
    head = model.members[0].spec.network.pattern_head
    known = [PATTERNS.index(pattern) for pattern in head.classes] if head else []
    parts = [(np.zeros(0, int), np.zeros((0, len(PATTERNS))))]
    share = cluster.share(entries if head else [])
    for entry in cluster.track(share, "Scoring tiles", len(share)):
        index = entry.index()
        positions = np.flatnonzero(np.isin(index.classes, known) & (index.grid == 0))
        positions = positions[:: len(positions) // MAX_SCORED_TILES + 1]
        for start in range(0, len(positions), TILE_BATCH):
            batch = positions[start : start + TILE_BATCH]
            parts.append(
                (index.classes[batch], model.score_tiles(entry.tiles(batch), model.spec.members[0].network.tiling.mpp))
            )
    truth, scores = zip(*cluster.gather(parts), strict=True)
    return np.concatenate(truth), np.concatenate(scores)


def to_predictions(graded: Sequence[Graded], calibration: Calibration) -> list[Prediction]:
    return [item.prediction(calibration) for item in graded if item.uncalibrated]


def ungraded(graded: Sequence[Graded]) -> list[Problem]:
    refused = [item for item in graded if not item.uncalibrated]
    return [Problem("grading", item.image_id, item.message.rstrip("."), "not in the figures") for item in refused]


def write_predictions(path: Path, graded: Sequence[Graded], calibration: Calibration) -> None:
    rows = []
    for item in graded:
        row: dict[str, object] = {"image_id": item.image_id, "status": "refused", "message": item.message}
        if item.uncalibrated:
            prediction = item.prediction(calibration)
            row |= dict(zip(PROBABILITY_COLUMNS, np.round(prediction.distribution or (), 6).tolist(), strict=True))
            row |= {"status": "graded", "isup_grade": prediction.isup, "published_grade": item.published_grade}
            row |= {"expected_grade": round(prediction.score or 0, 4)}
        rows.append(row)
    columns = [name for name in GRADE_COLUMNS if name != "gleason_score"]
    write_csv(path, [*columns, "expected_grade", "published_grade"], rows)


def write_record(path: Path, labels: Sequence[Label], graded: Sequence[Graded]) -> None:
    """Labels and uncalibrated outputs, from which runs can later be combined."""
    write_text(path, json.dumps({"labels": list(map(asdict, labels)), "graded": list(map(asdict, graded))}))


def read_record(path: Path) -> tuple[list[Label], list[Graded]]:
    record = json.loads(path.read_bytes())
    return [Label(**row) for row in record["labels"]], [Graded(**row) for row in record["graded"]]


def _grade(model: Model, labelled: LabelledSlide) -> Graded:
    try:
        with open_slide(labelled.path, labelled.mpp) as slide:
            result = grade(slide, model, specimen="biopsy", grade_only=True)
    except (RefusedError, SlideError) as error:
        return Graded(labelled.name, None, None, str(error))
    assert result.answer
    return Graded(labelled.name, result.answer.uncalibrated, result.answer.published_grade, result.warning)
