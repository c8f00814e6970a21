"""Joining models of any recipes into one ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_panda.models.spec import Calibration, ModelSpec, TrainingData, read_spec
from napari_panda.models.zoo.catalogue import locate_model
from napari_panda.models.zoo.writing import write_model
from napari_panda.terminal import console
from training.errors import TrainingError
from training.evaluation import summary_table, write_report
from training.held_out.calibration import cross_fitted, out_of_fold_calibration
from training.held_out.predictions import (
    HELD_OUT_RECORD,
    Outcomes,
    answers_of,
    measure_outcomes,
    read_record,
)
from training.model_folder import figures_of, new_model_folder, validation_line
from training.provenance import joint_licence
from training.tables import Label


def combine_models(sources: Sequence[str], out: Path) -> None:
    target = new_model_folder(out)
    folders = [locate_model(source) for source in sources]
    if len(folders) < 2:
        raise TrainingError("Name two or more models to combine.")
    specs = [read_spec(folder) for folder in folders]
    labels, graded = _joint_held_out(folders, specs)
    calibration, figures = Calibration(), figures_of({}, "")
    if answers_of(graded):
        calibration = out_of_fold_calibration(graded, labels)
        metrics = measure_outcomes(labels, cross_fitted(graded, labels, out_of_fold_calibration))
        figures = figures_of(metrics, "slides, cross-validated")
        write_report(out, metrics, title=f"{out.resolve().name}: out of fold")
        console.print(summary_table(metrics))
    else:
        console.print("The models share no out-of-fold predictions, so the ensemble is uncalibrated and unvalidated.")
    spec = ModelSpec(
        name=out.resolve().name,
        description=f"An ensemble of the models {', '.join(spec.name for spec in specs)}.",
        licence=joint_licence([spec.licence for spec in specs]),
        validation=validation_line(figures),
        coarsest_mpp=min(spec.coarsest_mpp for spec in specs),
        members=tuple(member for spec in specs for member in spec.members),
        calibration=calibration,
        data=TrainingData(
            description=" ".join(dict.fromkeys(spec.data.description for spec in specs)),
            fingerprints=tuple(sorted({name for spec in specs for name in spec.data.fingerprints})),
        ),
        figures=figures,
        weaknesses=tuple(dict.fromkeys(weakness for spec in specs for weakness in spec.weaknesses)),
    )
    weights = [folder / member.weights for folder, part in zip(folders, specs, strict=True) for member in part.members]
    write_model(target, spec, weights)
    console.print(f"The ensemble of {len(weights)} members is in {target}.")


def _joint_held_out(folders: Sequence[Path], specs: Sequence[ModelSpec]) -> tuple[list[Label], Outcomes]:
    """The mean out-of-fold output, weighted by members, on the slides that every run held out.

    A slide that any run refused stays refused.
    """
    paths = [folder.parent / HELD_OUT_RECORD for folder in folders]
    if not all(path.exists() for path in paths):
        return [], {}
    records = [read_record(path) for path in paths]
    labels = [label for label in records[0][0] if all(label.image_id in outcomes for _, outcomes in records)]
    sizes, joint = [sum(member.weight for member in spec.members) for spec in specs], {}
    for name in (label.image_id for label in labels):
        parts = [outcomes[name] for _, outcomes in records]
        joint[name] = next((part for part in parts if not part.answer), parts[0])
        if len(answers := [part.answer for part in parts if part.answer]) == len(parts):
            mean = np.average([answer.uncalibrated for answer in answers], axis=0, weights=sizes)
            doubt = next((answer.doubt for answer in answers if answer.doubt), None)
            joint[name] = replace(
                parts[0], prediction=replace(answers[0], uncalibrated=tuple(mean.tolist()), doubt=doubt)
            )
    return labels, joint
