"""Tests of one system against another, and of systems against a panel of readers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binomtest

from training.evaluation.agreement import defined, qwk
from training.evaluation.pairing import EvaluationError, by_label_id, predictions_by_label_id
from training.tables import Label, Prediction

PERMUTATIONS = 20_000


def mcnemar(labels: Sequence[Label], first: Sequence[Prediction], second: Sequence[Prediction]) -> dict[str, Any]:
    """McNemar's exact two-sided test of getting the grade right, on the labelled slides that both systems graded."""
    ones, others = _grades(labels, first), _grades(labels, second)
    truth = {label.image_id: label.isup for label in labels if label.image_id in ones and label.image_id in others}
    if not truth:
        raise EvaluationError("The two systems graded no labelled slide in common. Check that their ids match.")
    outcomes = Counter((ones[slide] == grade, others[slide] == grade) for slide, grade in truth.items())
    only_first, only_second = outcomes[True, False], outcomes[False, True]
    discordant = only_first + only_second
    return {
        "n": len(truth),
        "both_right": outcomes[True, True],
        "only_first_right": only_first,
        "only_second_right": only_second,
        "both_wrong": outcomes[False, False],
        "first_accuracy": (outcomes[True, True] + only_first) / len(truth),
        "second_accuracy": (outcomes[True, True] + only_second) / len(truth),
        "first_qwk": _agreement(truth, ones)["qwk"],
        "second_qwk": _agreement(truth, others)["qwk"],
        "p": float(binomtest(only_first, discordant).pvalue) if discordant else 1.0,
    }


def panel_test(
    labels: Sequence[Label],
    systems: Mapping[str, Sequence[Prediction]],
    panel: Mapping[str, Mapping[str, int]],
    seed: int = 0,
) -> dict[str, Any]:
    """The two-sided permutation test of the systems' mean QWK minus the readers' (Bulten et al. 2022).

    It uses the labelled slides that every system, and at least one reader, graded.
    """
    system_grades = {name: _grades(labels, predictions) for name, predictions in systems.items()}
    reader_grades = {name: by_label_id(labels, grades) for name, grades in panel.items()}
    shared = set[str]().union(*reader_grades.values()).intersection(*system_grades.values())
    truth = {label.image_id: label.isup for label in labels if label.image_id in shared}
    if not truth:
        raise EvaluationError("No labelled slide has both a prediction and a reader's grade. Check that the ids match.")
    by_system = {name: _agreement(truth, grades) for name, grades in system_grades.items()}
    by_reader = {name: _agreement(truth, grades) for name, grades in reader_grades.items()}
    system_kappas, reader_kappas = (
        [rater["qwk"] for rater in raters.values() if rater["qwk"] is not None] for raters in (by_system, by_reader)
    )
    return {
        "n": len(truth),
        "systems": by_system,
        "readers": by_reader,
        "systems_mean_qwk": float(np.mean(system_kappas)) if system_kappas else None,
        "readers_mean_qwk": float(np.mean(reader_kappas)) if reader_kappas else None,
        **_permutation_test(system_kappas, reader_kappas, seed),
    }


def _permutation_test(systems: list[float], readers: list[float], seed: int) -> dict[str, Any]:
    # SciPy's permutation_test needs two values in each group, and there is usually one system.
    if not systems or not readers:
        return {"difference": None, "p": None, "smallest_p": None, "exact": None}
    kappas = np.array(systems + readers)
    splits = math.comb(len(kappas), len(systems))
    exact = splits <= PERMUTATIONS
    if exact:
        sums = np.array([sum(chosen) for chosen in combinations(kappas, len(systems))])
    else:
        shuffled = np.random.default_rng(seed).permuted(np.tile(kappas, (PERMUTATIONS, 1)), axis=1)
        sums = np.append(shuffled[:, : len(systems)].sum(axis=1), sum(systems))
    differences = sums / len(systems) - (kappas.sum() - sums) / len(readers)
    difference = float(np.mean(systems) - np.mean(readers))
    mirrored = exact and len(systems) == len(readers)
    return {
        "difference": difference,
        "p": float(np.mean(np.abs(differences) >= abs(difference) - 1e-12)),
        "smallest_p": (2 if mirrored else 1) / len(sums),
        "exact": exact,
    }


def _grades(labels: Sequence[Label], predictions: Sequence[Prediction]) -> dict[str, int]:
    return {image_id: one.isup for image_id, one in predictions_by_label_id(labels, predictions).items()}


def _agreement(truth: Mapping[str, int], grades: Mapping[str, int]) -> dict[str, Any]:
    slides = [slide for slide in truth if slide in grades]
    kappa = qwk([truth[slide] for slide in slides], [grades[slide] for slide in slides])
    return {"n": len(slides), "qwk": defined(kappa)}
