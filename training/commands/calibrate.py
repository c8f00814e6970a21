"""Adapting a model to a new lab: its weights stay, and its calibration and operating point are fitted anew."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from napari_panda.models.model import load_model
from napari_panda.models.spec import TrainingData
from napari_panda.models.zoo.writing import write_model
from napari_panda.terminal import console
from training.data.inventory import DataOptions, take_inventory
from training.data.sources import LabelledSlide
from training.errors import TrainingError
from training.evaluation import summary_table, write_report
from training.held_out.calibration import FEWEST_SLIDES, cross_fitted, fit_calibration
from training.held_out.new_slides import grade_held_out
from training.held_out.predictions import measure_outcomes, ungraded
from training.model_folder import figures_of, new_model_folder, validation_line

FEWEST_OF_A_KIND = 5


def adapt(model_name: str | None, data: DataOptions, sensitivity: float | None, device: str, out: Path) -> None:
    target = new_model_folder(out)
    model = load_model(model_name, device)
    sources, problems = take_inventory(data)
    slides, graded = grade_held_out(model, [s for s in sources if isinstance(s, LabelledSlide)], problems)
    problems += ungraded(graded)
    labels = [replace(slide.label, patient=slide.group) for slide in slides]  # duplicates share a fold
    is_cancer = [label.isup > 0 for label in labels if graded[label.image_id].answer]
    cancers, benign = sum(is_cancer), is_cancer.count(False)
    if len(is_cancer) < FEWEST_SLIDES or min(cancers, benign) < FEWEST_OF_A_KIND:
        raise TrainingError(
            f"Calibration needs {FEWEST_SLIDES} graded slides, with at least {FEWEST_OF_A_KIND} benign and as many "
            f"with cancer. There are {benign} benign and {cancers} with cancer."
        )
    score_map = model.spec.calibration.score_map
    fitted = partial(
        fit_calibration, kind="slides of the lab", with_bias=True, sensitivity=sensitivity, score_map=score_map
    )
    before, after = measure_outcomes(labels, graded), measure_outcomes(labels, cross_fitted(graded, labels, fitted))
    figures = figures_of(after, "slides of the lab it is adapted to, cross-validated")
    changes = {
        "name": out.resolve().name,
        "calibration": fitted(graded, labels),
        "figures": figures,
        "validation": validation_line(figures),
        "data": TrainingData(
            description=f"{model.spec.data.description} Adapted from the model {model.name} on {len(slides)} slides.",
            fingerprints=(*model.spec.data.fingerprints, *(slide.fingerprint for slide in slides)),
        ),
    }
    spec = model.spec.model_copy(update=changes)
    write_model(target, spec, [model.folder / member.weights for member in spec.members])
    report = after | {"before": before, "problems": [asdict(problem) for problem in problems]}
    write_report(out, report, title=f"{model.name}, adapted: cross-validated")
    console.print("Before", summary_table(before), "After, cross-validated", summary_table(after))
    console.print(f"Cancer is called from a probability of {spec.calibration.operating_point:.3g}.")
    console.print(f"The adapted model is in {target}.")
