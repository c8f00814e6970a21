"""Grading labelled slides that a model has not learned from."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from napari_panda.models.model import Model, load_model
from training.cluster import Cluster
from training.data.slide_folder import match_slides
from training.data.sources import LabelledSlide
from training.errors import TrainingError
from training.held_out.predictions import Outcomes, grade_slides, write_predictions
from training.problems import report_problems
from training.tables import Problem, read_labels


def grade_held_out(
    model: Model, slides: Sequence[LabelledSlide], problems: list[Problem]
) -> tuple[list[LabelledSlide], Outcomes]:
    """Slides that shaped the model are left out, and added to `problems`."""
    new = [slide for slide in slides if not model.spec.data.includes(slide.fingerprints)]
    cause = f"the model “{model.name}” learned from this slide"
    problems += [
        Problem(s.path.name, s.name, cause, "left out") for s in slides if model.spec.data.includes(s.fingerprints)
    ]
    report_problems(problems)
    if not new:
        raise TrainingError(f"No usable slide is left that the model “{model.name}” has not learned from.")
    with tempfile.TemporaryDirectory() as store:
        return new, grade_slides(model, new, Path(store), Cluster())


def predict_held_out(
    model_name: str | None, folder: Path, labels: Path, mpp: float | None, device: str, out: Path
) -> list[Problem]:
    """Write the model's predictions to `out`."""
    if out.resolve() == labels.resolve():
        raise TrainingError(f"The predictions would replace {labels}. Choose another --out.")
    model = load_model(model_name, device)
    slides, problems = match_slides(folder, read_labels(labels, keep_contradictions=True)[0], mpp)
    _, graded = grade_held_out(model, slides, problems)
    write_predictions(out, graded)
    return problems
