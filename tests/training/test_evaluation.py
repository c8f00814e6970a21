import base64
import json
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.console import Console
from scipy import stats
from sklearn import metrics as reference

from training.evaluation import (
    EvaluationError,
    comparison,
    evaluate,
    mcnemar,
    measure,
    measure_tiles,
    panel_test,
    qwk,
    summary_table,
    write_report,
)
from training.tables import Label, Prediction, read_labels, read_predictions


def as_labels(grades):
    return [Label(f"s{number}", int(grade)) for number, grade in enumerate(grades)]


def as_predictions(grades):
    return [Prediction(f"s{number}", int(grade)) for number, grade in enumerate(grades)]


def as_reader(grades):
    return {one.image_id: one.isup for one in as_predictions(grades)}


def noisy(truth, generator):
    return np.clip(truth + generator.integers(-1, 2, len(truth)), 0, 5)


def plot_texts(page):
    pictures = [base64.b64decode(data) for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)]
    return {text.strip() for picture in pictures for text in ElementTree.fromstring(picture).itertext()}


def printed(metrics):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(summary_table(metrics))
    return capture.get()


@pytest.mark.parametrize("seed", range(10))
def test_qwk_is_scikit_learns_over_all_six_grades(seed):
    generator = np.random.default_rng(seed)
    truth, predicted = generator.choice(generator.choice(6, 3, replace=False), (2, 30))
    expected = reference.cohen_kappa_score(truth, predicted, labels=range(6), weights="quadratic")
    assert qwk(truth, predicted) == pytest.approx(expected)


def test_undefined_figures_are_none():
    assert math.isnan(qwk([], []))
    assert math.isnan(qwk([2, 2], [2, 2]))
    metrics = measure(as_labels([0, 0]), as_predictions([0, 0]))
    assert {metrics[key] for key in ("qwk", "qwk_ci", "sensitivity", "sensitivity_ci", "calibration_error")} == {None}
    json.dumps(metrics, allow_nan=False)


def test_figures_and_unmatched_slides():
    predictions = [*as_predictions([0, 1, 1, 3, 0]), Prediction("other", 1)]
    metrics = measure(as_labels([0, 0, 1, 2, 5, 4]), predictions)
    assert (metrics["n"], metrics["labels_without_prediction"], metrics["predictions_without_label"]) == (5, 1, 1)
    assert (metrics["accuracy"], metrics["sensitivity"], metrics["specificity"]) == (2 / 5, 2 / 3, 1 / 2)
    assert metrics["confusion"][5] == [1, 0, 0, 0, 0, 0]


def test_ids_match_across_a_file_extension_only_when_unambiguous():
    labels = [Label("a.tiff", 1), Label("b.svs", 1), Label("b.tiff", 1), Label("c.svs", 1)]
    assert measure(labels, [Prediction(name, 1) for name in ("a", "b", "c.tiff")])["n"] == 1
    with pytest.raises(EvaluationError, match=r"no slide in common.*'a\.tiff'.*'z'"):
        measure(labels, [Prediction("z", 1)])


def test_intervals_keep_their_width_without_errors():
    metrics = measure(as_labels([0, 0, 1, 2, 3, 5]), as_predictions([0, 0, 1, 2, 3, 5]))
    for name, slides in {"qwk": 6, "accuracy": 6, "sensitivity": 4, "specificity": 2}.items():
        assert metrics[f"{name}_ci"] == pytest.approx([slides / (slides + 1.96**2), 1], abs=1e-4)


def test_bootstrap_matches_plain_resampling_and_repeats_with_its_seed():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 6, 200)
    predicted = noisy(truth, generator)
    plain = [qwk(truth[draw], predicted[draw]) for draw in generator.integers(0, 200, (1000, 200))]
    metrics = measure(as_labels(truth), as_predictions(predicted))
    assert metrics["qwk_ci"] == pytest.approx(np.percentile(plain, [2.5, 97.5]), abs=0.004)
    assert metrics == measure(as_labels(truth), as_predictions(predicted))


def test_copies_of_a_patients_slide_do_not_narrow_the_intervals():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 6, 60)
    predicted = noisy(truth, generator)
    copies = [replace(label, patient=f"p{number // 9}") for number, label in enumerate(as_labels(truth.repeat(9)))]
    once, ninefold = (
        measure(as_labels(truth), as_predictions(predicted)),
        measure(copies, as_predictions(predicted.repeat(9))),
    )
    assert ninefold["patients"] == 60
    for key in ("qwk_ci", "accuracy_ci"):
        assert ninefold[key] == pytest.approx(once[key], abs=0.02)


def test_calibration_error_is_the_gap_between_stated_and_observed():
    predictions = [Prediction(f"s{number}", 1, (0.25, 0.75, 0, 0, 0, 0)) for number in range(4)]
    assert measure(as_labels([1, 1, 1, 0]), predictions)["calibration_error"] == 0
    metrics = measure(as_labels([1, 2, 2, 2]), predictions)
    assert (metrics["calibration_error"], metrics["cancer_calibration_error"]) == (0.5, 0.25)


def test_mcnemar_is_exact_on_the_slides_that_both_graded():
    labels, first = as_labels([1] * 10), as_predictions([1] * 7 + [0] * 3)
    test = mcnemar(labels, first, as_predictions([1, 0, 0, 0, 0, 0, 0, 1, 2]))
    assert (test["n"], test["only_first_right"], test["only_second_right"]) == (9, 6, 1)
    assert test["p"] == pytest.approx(2 * (1 + 7) / 2**7)
    assert mcnemar(labels, first, first)["p"] == 1


def test_one_system_cannot_beat_four_readers_below_a_fifth():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 6, 100)
    panel = {name: as_reader(noisy(truth, generator)[:80]) for name in "abcd"} | {"absent": {}}
    test = panel_test(as_labels(truth), {"perfect": as_predictions(truth)}, panel)
    assert (test["n"], test["p"], test["smallest_p"]) == (80, 0.2, 0.2)
    assert test["readers"]["absent"] == {"n": 0, "qwk": None}
    assert "cannot fall below 0.2" in printed({"panel": test})


def test_panel_test_agrees_with_scipy_when_exact_and_when_sampled(monkeypatch):
    generator = np.random.default_rng(1)
    truth = generator.integers(0, 6, 40)
    systems = {name: as_predictions(noisy(truth, generator)) for name in "abcdefg"}
    panel = {name: as_reader(noisy(truth, generator)) for name in "hijklmn"}
    exact = panel_test(as_labels(truth), systems, panel)
    kappas = [[rater["qwk"] for rater in exact[group].values()] for group in ("systems", "readers")]
    expected = stats.permutation_test(kappas, lambda one, other, axis: one.mean(axis) - other.mean(axis))
    assert (exact["difference"], exact["p"]) == pytest.approx((expected.statistic, expected.pvalue))
    monkeypatch.setattr(comparison, "PERMUTATIONS", 3000)
    sampled = panel_test(as_labels(truth), systems, panel)
    assert not sampled["exact"]
    assert sampled["p"] == pytest.approx(exact["p"], abs=0.03)


def test_tile_figures_are_scikit_learns():
    generator = np.random.default_rng(0)
    truth, probabilities = generator.integers(0, 4, 200), generator.dirichlet(np.ones(4), 200)
    tiles, predicted = measure_tiles(truth, probabilities), probabilities.argmax(axis=1)
    precision, sensitivity, _, support = reference.precision_recall_fscore_support(truth, predicted)
    specificity = [np.mean(predicted[truth != index] != index) for index in range(4)]
    expected = {"precision": precision, "sensitivity": sensitivity, "specificity": specificity, "support": support}
    for key, values in expected.items():
        assert [figures[key] for figures in tiles["classes"].values()] == pytest.approx(values)
    assert tiles["cancer_auc"] == pytest.approx(reference.roc_auc_score(truth > 0, probabilities[:, 1:].sum(axis=1)))
    assert tiles["pattern_qwk"] == pytest.approx(reference.cohen_kappa_score(truth, predicted, weights="quadratic"))
    assert measure_tiles([], np.empty((0, 4)))["accuracy"] is None


def test_evaluate_reports_everything_and_keeps_users_text_as_text(tmp_path):
    lab = "<b>$\\x$[/b]東京"
    tables = {
        "labels": f"id,isup,lab\na,0,{lab}\nb,2,{lab}\nc,5,north\nd,1,north\ne,1,north\n",
        "ours": "id,p0,p1,p2,p3,p4,p5\na,1,0,0,0,0,0\nb,0,0,1,0,0,0\nc,0,0,0,0,1,0\nd,x,,,,,\n<i>,1,0,0,0,0,0\n",
        "theirs": "id,isup\na,1\nb,2\nc,5\n",
        "panel": "id,<script>,Bo\na,0,1\nb,3,2\nc,5,\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
    labels, ours, theirs, panel = (tmp_path / f"{name}.csv" for name in tables)
    metrics = evaluate(labels, ours, tmp_path / "out", against=theirs, panel=panel)

    assert json.loads((tmp_path / "out/metrics.json").read_text()) == metrics
    assert (metrics["n"], metrics["labels_without_prediction"], metrics["column"]) == (3, 2, "probabilities")
    assert [problem["image_id"] for problem in metrics["problems"]] == ["d", "e", "<i>"]
    assert (metrics["mcnemar"]["only_first_right"], metrics["panel"]["readers"]["Bo"]["n"]) == (1, 2)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Research use, not for diagnosis" in page
    assert not re.search("<b>|<i>|<script|https?://", page)
    assert lab in plot_texts(page)
    assert lab in printed(metrics)
    with pytest.raises(EvaluationError, match="cannot be written"):
        evaluate(labels, theirs, labels)


def test_labels_scored_against_themselves_are_flagged(tmp_path):
    (tmp_path / "t.csv").write_text("id,isup\n" + "".join(f"s{number},{number % 6}\n" for number in range(30)))
    assert "Every grade equals its label" in printed(evaluate(tmp_path / "t.csv", tmp_path / "t.csv", tmp_path))


def test_report_of_a_tile_model_with_curves(tmp_path):
    (tmp_path / "log.csv").write_text("epoch,step,train_loss,val_loss,val_qwk\n0,1,2,,\n0,2,,3,nan\n1,3,1,,\n,4,,,\n")
    metrics = {"tiles": measure_tiles([1, 1, 2], np.eye(4)[[1, 2, 2]]), "notes": ["A small sample."]}
    write_report(tmp_path, metrics, title="Tiles", curves={"Fold 1": tmp_path / "log.csv", "Fold 2": tmp_path / "gone"})
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert metrics["tiles"]["cancer_auc"] is None
    assert all(text in page for text in ("A small sample.", "Confusion of patterns", "No curves were logged"))
    assert {"loss", "training", "validation"} <= plot_texts(page)
    assert "0.667" in printed(metrics)


def test_metrics_file_is_strict_json(tmp_path):
    write_report(tmp_path, {"loss": np.float32("nan"), "folds": np.arange(2)}, title="Run")
    assert json.loads((tmp_path / "metrics.json").read_text()) == {"loss": None, "folds": [0, 1]}


def test_known_figures_of_the_panda_teams(shared_data):
    tables = shared_data / "panda-tables"
    labels, _ = read_labels(tables / "train.csv", keep_contradictions=True)
    winner = measure(labels, read_predictions(tables / "winner_out_of_fold.csv")[0])
    known = {"n": 10_616, "qwk": 0.8760, "accuracy": 0.6518, "sensitivity": 0.9775, "specificity": 0.8181}
    assert {key: round(winner[key], 4) for key in known} == known
    by_lab = {lab: round(figures["qwk"], 4) for lab, figures in winner["by_lab"].items()}
    assert by_lab == {"karolinska": 0.8922, "radboud": 0.8319}
    runner_up = measure(labels, read_predictions(tables / "runner_up_probabilities.csv")[0])
    assert (runner_up["n"], round(runner_up["qwk"], 3), round(runner_up["calibration_error"], 3)) == (
        10_615,
        0.894,
        0.036,
    )
