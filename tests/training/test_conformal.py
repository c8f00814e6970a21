from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import outcome_with
from training.evaluation.run import evaluate
from training.held_out.calibration import cross_fitted, operating_point, out_of_fold_calibration
from training.held_out.predictions import measure_outcomes, with_calibration
from training.tables import Label, read_predictions


def cohort(size, seed):
    """An overconfident model's outputs, and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(6, size, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.1])
    outputs = np.exp(-2 * (np.arange(6) - (truth + rng.normal(0, 0.7, size))[:, None]) ** 2)
    outcomes = {str(number): outcome_with(row / row.sum()) for number, row in enumerate(outputs)}
    return outcomes, [Label(str(number), int(grade)) for number, grade in enumerate(truth)]


def test_the_guarantees_hold_on_new_slides():
    calibration = out_of_fold_calibration(*cohort(4000, seed=0))
    outcomes, labels = cohort(4000, seed=1)
    metrics = measure_outcomes(labels, with_calibration(outcomes, calibration))
    assert metrics["rule_out_sensitivity"] == pytest.approx(0.98, abs=0.01)
    assert metrics["range_coverage"] == pytest.approx(0.9, abs=0.02)
    assert metrics["benign_cleared"] > 0.2 and metrics["range_width"] < 3


@pytest.mark.parametrize("cancers", [48, 49])
def test_ruling_out_needs_49_cancers(cancers):
    outcomes, labels = cohort(300, seed=2)
    kept = [label for label in labels if not label.isup] + [label for label in labels if label.isup][:cancers]
    calibration = out_of_fold_calibration({label.image_id: outcomes[label.image_id] for label in kept}, kept)
    assert (calibration.rule_out is not None) == (cancers == 49)


def test_no_slide_is_judged_by_a_calibration_that_saw_its_patient():
    outcomes, labels = cohort(60, seed=3)
    labels = [replace(label, patient=f"patient {number // 3}") for number, label in enumerate(labels)]
    left_out = []

    def fit(others, _):
        left_out.extend(names := outcomes.keys() - others.keys())
        assert {int(name) // 3 for name in names}.isdisjoint(int(name) // 3 for name in others)
        return out_of_fold_calibration(others, labels)

    cross_fitted(outcomes, labels, fit)
    assert sorted(left_out) == sorted(outcomes)


def test_a_refused_cancer_counts_as_not_found(tmp_path):
    (tmp_path / "labels.csv").write_text("image_id,isup_grade\na,2\nb,3\nc,1\nd,0\ne,0\n")
    rows = "a,graded,2,cancer,1,2\nb,refused,,,,\nc,graded,0,indeterminate,0,0\nd,graded,0,Benign,0,0\ne,refused,,,,\n"
    (tmp_path / "grades.csv").write_text("image_id,status,isup_grade,call,isup_low,isup_high\n" + rows)
    metrics = evaluate(tmp_path / "labels.csv", tmp_path / "grades.csv", tmp_path / "out")
    names = "n", "refused", "sensitivity", "rule_out_sensitivity", "benign_cleared", "range_coverage", "range_width"
    assert [metrics[name] for name in names] == pytest.approx([3, 2, 1 / 3, 2 / 3, 1 / 2, 2 / 3, 4 / 3])


def test_the_operating_point_makes_up_for_refused_cancers():
    cancer = np.linspace(0.1, 0.8, 8)
    assert (cancer >= operating_point(cancer, np.ones(8, bool), 0.5, refused=2)).sum() == 5


def test_an_unknown_call_is_reported(tmp_path):
    (tmp_path / "grades.csv").write_text("image_id,prediction,call\na,0,negative\n")
    (prediction,), (problem,) = read_predictions(tmp_path / "grades.csv")
    assert (prediction.call, problem.action) == (None, "kept without it")
