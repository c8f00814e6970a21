"""Grading labelled slides as a user would, and the table of the results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_panda.errors import ModelError, PandaError, RefusedError
from napari_panda.files import write_csv, write_text
from napari_panda.grading.decision import recalibrated
from napari_panda.grading.result import GradePrediction
from napari_panda.models.distributions import PATTERNS
from napari_panda.models.model import TILE_BATCH, Model
from napari_panda.models.spec import Calibration
from napari_panda.results.outcome import Key, Outcome, outcome_of
from napari_panda.results.serialiser import from_header, header_of
from napari_panda.results.store import ResultStore
from napari_panda.results.table import GRADE_COLUMNS, LAST_COLUMNS, outcome_row
from napari_panda.slides.slide import open_slide
from training.cluster import Cluster
from training.data.cache import Entry
from training.data.sources import LabelledSlide
from training.evaluation import measure
from training.tables import Label, Prediction, Problem

Outcomes = Mapping[str, Outcome]  # by image id, without their maps
HELD_OUT_RECORD = "held_out.json"
MAX_SCORED_TILES = 64  # of one source, evenly spaced


def grade_slides(model: Model, slides: Sequence[LabelledSlide], folder: Path, cluster: Cluster) -> dict[str, Outcome]:
    """Each outcome is stored in `folder`, so that an interrupted pass goes on where it stopped."""
    share, store = cluster.share(slides), ResultStore(folder)
    graded = [(s.name, _outcome(model, s, store)) for s in cluster.track(share, "Grading slides", len(share))]
    outcomes = dict(cluster.gather(graded))
    return {slide.name: outcomes[slide.name] for slide in slides}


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


def answers_of(outcomes: Outcomes) -> dict[str, GradePrediction]:
    return {name: outcome.answer for name, outcome in outcomes.items() if outcome.answer}


def with_calibration(outcomes: Outcomes, calibration: Calibration) -> dict[str, Outcome]:
    return {
        name: replace(one, prediction=recalibrated(one.prediction, calibration)) if one.prediction else one
        for name, one in outcomes.items()
    }


def to_predictions(outcomes: Outcomes) -> list[Prediction]:
    return [
        Prediction(name, answer.isup, answer.distribution, answer.expected_grade, answer.call, answer.isup_range)
        for name, answer in answers_of(outcomes).items()
    ]


def measure_outcomes(labels: Sequence[Label], outcomes: Outcomes, seed: int = 0) -> dict[str, Any]:
    refused = [name for name, outcome in outcomes.items() if not outcome.answer]
    return measure(labels, to_predictions(outcomes), refused=refused, seed=seed)


def ungraded(outcomes: Outcomes) -> list[Problem]:
    refused = {name: outcome.message for name, outcome in outcomes.items() if not outcome.answer}
    return [Problem("grading", name, cause.rstrip("."), "counted as not found") for name, cause in refused.items()]


def write_predictions(path: Path, outcomes: Outcomes) -> None:
    columns = [name for name in GRADE_COLUMNS if name != "gleason_score"]
    rows = [outcome_row(outcome) | {"image_id": name} for name, outcome in outcomes.items()]
    write_csv(path, [*columns, "expected_grade", "published_grade", *LAST_COLUMNS], rows)


def write_record(path: Path, labels: Sequence[Label], outcomes: Outcomes) -> None:
    """Labels and outcomes, from which runs can later be combined."""
    headers = {name: header_of(outcome) for name, outcome in outcomes.items()}
    write_text(path, json.dumps({"labels": list(map(asdict, labels)), "outcomes": headers}))


def read_record(path: Path) -> tuple[list[Label], dict[str, Outcome]]:
    record = json.loads(path.read_bytes())
    outcomes = {name: from_header(header) for name, header in record.get("outcomes", {}).items()}
    outcomes |= {row["image_id"]: _outcome_of_0_1(row) for row in record.get("graded", [])}
    return [Label(**row) for row in record["labels"]], outcomes


def _outcome_of_0_1(row: dict[str, Any]) -> Outcome:
    """Release 0.1.0 recorded only the uncalibrated output."""
    if not row["uncalibrated"]:
        return Outcome.because(RefusedError(row["message"]))
    shares = tuple(row["uncalibrated"])
    prediction = GradePrediction(0, None, shares, shares, (shares,), None, row["published_grade"], 1.0, 0.5)
    return Outcome(Key(), "graded", prediction=recalibrated(prediction, Calibration()))


def _outcome(model: Model, labelled: LabelledSlide, store: ResultStore) -> Outcome:
    try:
        with open_slide(labelled.path, labelled.mpp) as slide:
            if stored := store.find(Key.of(slide, model.version)):
                return stored
            # A mosaic model's calls need the borrowed map's check of familiarity.
            outcome = outcome_of(slide, model, specimen="biopsy", grade_only=not model.spec.has_mosaics).without_maps()
    except PandaError as error:
        return Outcome.because(error)
    if outcome.reason in ("model_error", "other"):  # no fault of the slide's, so no figure may hide it
        raise ModelError(outcome.message)
    if outcome.is_lasting:
        store.save(outcome)
    return outcome
