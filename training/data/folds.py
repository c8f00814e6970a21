"""Stratified folds that keep groups whole."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from training.data.sources import LabelledSlide, Source
from training.errors import TrainingError
from training.tables import Label

NEVER_HELD_OUT = -1


def patient_folds(labels: Sequence[Label], count: int) -> dict[str, int]:
    """Each slide's fold. Patients are dealt out in order of their highest grade, which balances the folds."""
    patients = {label.image_id: label.patient or label.image_id for label in labels}
    highest = {patients[label.image_id]: label.isup for label in sorted(labels, key=lambda label: label.isup)}
    turns = {patient: turn for turn, patient in enumerate(sorted(highest, key=lambda name: (highest[name], name)))}
    return {image_id: turns[patient] % count for image_id, patient in patients.items()}


def assign_folds(sources: Sequence[Source], count: int, seed: int) -> dict[str, int]:
    """Each source's fold, balanced by lab and label."""
    folds = {source.name: NEVER_HELD_OUT for source in sources}
    known = sorted((source for source in sources if source.group), key=lambda source: source.name)
    if count == 1 or not known:
        return folds
    groups = [source.group for source in known]
    if len(set(groups)) < count:
        raise TrainingError(f"{count} folds need as many patients or slides, and there are {len(set(groups))}.")
    strata = [f"{s.lab} {s.label.isup}" if isinstance(s, LabelledSlide) else f"tiles {s.pattern}" for s in known]
    if np.unique(strata, return_counts=True)[1].max() < count:
        strata = [""] * len(known)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # a rare grade cannot be in every fold
        for fold, (_, held_out) in enumerate(splitter.split(groups, strata, groups)):
            folds |= {known[index].name: fold for index in held_out}
    return folds
