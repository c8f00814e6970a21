import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import napari_panda as panda
from napari_panda.synthetic import write_cohort
from tests.helpers import TINY, TINY_BAGS, outcome_with
from training.held_out.calibration import fit_calibration, operating_point
from training.held_out.predictions import read_record, to_predictions, with_calibration
from training.tables import Label

MOSAICS = [*TINY, "tiling.sheet_side=4"]


@pytest.fixture(scope="module")
def arguments(cohort, cache):
    def of(out, recipe, settings, *more):
        common = ["fit", "--data", cohort, "--out", out, "--cache", cache, "--epochs=1", "--folds=2", "--device=cpu"]
        return [*map(str, common), "--recipe", recipe, *(f"--set={setting}" for setting in settings), *map(str, more)]

    return of


@pytest.fixture(scope="module")
def bag_run(command, arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "bags"
    assert not command(*arguments(out, "default", TINY_BAGS))
    return out


@pytest.fixture(scope="module")
def mosaic_run(command, arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "sheets"
    assert not command(*arguments(out, "baseline", [*MOSAICS, "cleaning.rounds=1", "cleaning.gap=2.1"]))
    return out


@pytest.fixture(scope="module")
def new_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new") / "lab"
    write_cohort(folder, slides=30, seed=6, length_mm=0.5, width_mm=0.3, mpp=2.0, masks=False)
    return folder


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def weights_of(run):
    return load_file(run / "model" / "member-1.safetensors")


def test_one_run_gives_a_model_its_predictions_and_its_card(bag_run, cohort):
    model = panda.load_model(bag_run)
    result = panda.grade(panda.open_slide(next((cohort / "train_images").iterdir())), model)
    assert (len(result.answer.members), result.provenance.trained_on_slide, result.provenance.calibrated) == (
        2,
        True,
        True,
    )
    assert set(pd.read_csv(bag_run / "out_of_fold.csv").image_id) == set(pd.read_csv(cohort / "train.csv").image_id)
    assert f"| QWK | {metrics_of(bag_run)['qwk']:.3f} |" in (bag_run / "model" / "README.md").read_text(
        encoding="utf-8"
    )
    assert len(list(bag_run.glob("work/*/curves.csv"))) == 6


def test_a_slide_is_predicted_by_the_member_that_never_saw_it(bag_run, cohort):
    member = panda.load_model(bag_run / "work" / "fold-2-model")
    folds = pd.read_csv(bag_run / "folds.csv")
    slide = panda.open_slide(cohort / "train_images" / f"{folds[folds.fold == 2].image_id.iloc[0]}.tiff")
    result = panda.grade(slide, member)
    stored = read_record(bag_run / "held_out.json")[1]
    assert not result.provenance.trained_on_slide
    assert stored[slide.path.stem].answer.uncalibrated == pytest.approx(result.answer.uncalibrated, abs=1e-4)


def test_a_finished_run_is_not_repeated_nor_replaced_by_another(bag_run, command, arguments, capsys):
    before = (bag_run / "model" / "model.json").read_bytes()
    assert not command(*arguments(bag_run, "default", TINY_BAGS))
    assert "Epoch" not in capsys.readouterr().out
    assert "--overwrite" in command(*arguments(bag_run, "default", TINY_BAGS, "--seed=1"))
    assert (bag_run / "model" / "model.json").read_bytes() == before


def test_cleaning_trains_again_without_the_suspects_and_still_scores_them(mosaic_run):
    suspects = pd.read_csv(mosaic_run / "cleaning_round_1.csv")
    kept = [len(panda.load_model(folder).spec.data.fingerprints) for folder in mosaic_run.glob("work/fold-*-model")]
    assert len(suspects) > 0
    assert (sum(kept), metrics_of(mosaic_run)["n"]) == (24 - len(suspects), 24)


def test_runs_of_different_recipes_combine(bag_run, mosaic_run, command, tmp_path):
    assert not command("combine", bag_run, mosaic_run, "--out", tmp_path)
    assert {member.network.tiling.layout for member in panda.load_model(tmp_path).spec.members} == {"bag", "sheet"}
    assert metrics_of(tmp_path)["n"] == 24
    assert "already holds a model" in command("combine", bag_run, mosaic_run, "--out", tmp_path)


def test_a_frozen_run_from_a_model_keeps_its_encoder_and_claims_no_figures(bag_run, command, arguments, tmp_path):
    assert not command(*arguments(tmp_path, "frozen", [*TINY, "stages.head.draws=64"], "--start-from", bag_run))
    parent, child = weights_of(bag_run), weights_of(tmp_path)
    changed = {name.split(".")[0] for name in parent if not np.array_equal(parent[name], child[name])}
    assert changed == {"pattern_head", "attention", "slide_head"}
    assert panda.load_model(tmp_path).spec.validation == "Not validated."


def test_fixed_layers_stay_while_the_others_learn_from_blended_tiles(bag_run, command, arguments, tmp_path):
    settings = [*TINY_BAGS, "stages.slides=null", "stages.tiles.mixup=1", "stages.tiles.fixed_layers=[conv_stem]"]
    assert not command(*arguments(tmp_path, "default", settings, "--start-from", bag_run, "--folds=1"))
    parent, child = weights_of(bag_run), weights_of(tmp_path)
    same = [
        np.array_equal(parent[name], child[name]) for name in parent if name.endswith(("stem.weight", "head.weight"))
    ]
    assert same == [False, True, False]  # the encoder's last layer, its first, and the pattern head


def test_the_gleason_cnn_reports_each_class_on_its_test_slides(command, cohort, tmp_path):
    settings = ["tiling.mpp=2", "tiling.tile_px=32", "coarsest_mpp=2.5", "encoder.arguments.width=4"]
    options = ["--recipe=gleason-cnn", "--epochs=1", *(f"--set={setting}" for setting in settings)]
    assert not command("fit", "--data", cohort, "--out", tmp_path, *options)
    classes = metrics_of(tmp_path)["tiles"]["classes"]
    assert classes["benign"]["support"] == 0 < classes["4"]["support"]
    assert len(panda.load_model(tmp_path).members) == 3


def test_evaluation_leaves_out_the_slides_that_a_model_saw(bag_run, command, cohort, new_lab, tmp_path):
    def evaluate(data):
        return command(
            "evaluate", "--labels", data / "train.csv", "--model", bag_run, "--slides", data, "--out", tmp_path
        )

    assert "has not learned from" in evaluate(cohort)
    assert not evaluate(new_lab)
    assert metrics_of(tmp_path)["n"] == 30


def test_calibrating_to_a_lab_reaches_the_wanted_sensitivity(bag_run, command, new_lab, tmp_path):
    assert not command("calibrate", "--model", bag_run, "--data", new_lab, "--sensitivity=0.8", "--out", tmp_path)
    model, table = panda.load_model(tmp_path), pd.read_csv(new_lab / "train.csv")
    cancers = [new_lab / "train_images" / f"{name}.tiff" for name in table[table.isup_grade > 0].image_id]
    assert np.mean([panda.grade(panda.open_slide(path), model).isup > 0 for path in cancers]) == 0.8


def test_calibration_undoes_overconfidence_and_a_labs_lean():
    rng = np.random.default_rng(0)
    honest = rng.dirichlet([1.0] * 6, 1500)
    labels = [Label(str(number), rng.choice(6, p=row)) for number, row in enumerate(honest)]
    skewed = honest**1.5 * np.exp(0.3 * np.arange(6))
    skewed /= skewed.sum(axis=1, keepdims=True)
    graded = {str(number): outcome_with(row) for number, row in enumerate(skewed)}
    mended = to_predictions(with_calibration(graded, fit_calibration(graded, labels, "", with_bias=True)))
    assert np.abs([item.distribution for item in mended] - honest).mean() < 0.02 < np.abs(skewed - honest).mean()


@pytest.mark.parametrize("sensitivity", [0.5, 0.9, 0.95, 1.0])
def test_the_operating_point_is_no_lower_than_it_must_be(sensitivity):
    cancer = np.random.default_rng(0).random(80)
    is_cancer = np.arange(80) < 40
    assert np.mean(cancer[is_cancer] >= operating_point(cancer, is_cancer, sensitivity)) == sensitivity


def test_a_killed_run_resumes_to_the_same_weights(command, arguments, tmp_path, capsys):
    def run(out):
        return arguments(tmp_path / out, "paper", [*MOSAICS, "stages.slides.epochs=8", "folds.count=1"])

    with subprocess.Popen([sys.executable, "-m", "training", *run("killed")], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("killed/work/*/resume.ckpt")):
            time.sleep(0.01)
        process.kill()
    assert not command(*run("killed"))
    assert "Resuming" in capsys.readouterr().out
    assert not command(*run("whole"))
    killed, whole = weights_of(tmp_path / "killed"), weights_of(tmp_path / "whole")
    assert all(np.allclose(killed[name], whole[name], atol=1e-5) for name in whole)
    assert pd.read_csv(next(tmp_path.glob("killed/work/*/curves.csv"))).epoch.tolist() == list(range(1, 9))


def test_two_processes_share_a_run(arguments, tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    options = arguments(tmp_path / "run", "default", TINY_BAGS, "--devices=2", "--cache", tmp_path / "cache")
    done = subprocess.run([sys.executable, "-m", "training", *options], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is in") == 1
    assert metrics_of(tmp_path / "run")["n"] == 24


def test_reproduce_states_its_cost_and_prints_a_table_beside_the_papers(command, cohort, tmp_path, capsys, monkeypatch):
    options = ["reproduce", "--data", cohort, "--out", tmp_path, "--train-lab=synthetic-a", "--test-lab=synthetic-b"]
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    command(*options)
    assert "50 fits" in capsys.readouterr().out and not list(tmp_path.iterdir())
    assert not command(*options, "--table=test", "--yes", "--epochs=1", "--folds=2", *(f"--set={s}" for s in MOSAICS))
    table = pd.read_csv(tmp_path / "test.csv")
    assert (table.published_qwk.tolist(), table.n.tolist()) == ([0.240, 0.301, 0.364], [12] * 3)
    assert table.mcnemar_p.notna().tolist() == [False, True, True]


def test_the_bundled_recipe_runs_all_its_stages(command, cohort, cache, tmp_path):
    settings = [*TINY, "tiling.margin_px=4", *(f"stages.{name}.draws=64" for name in ("tiles", "grade"))]
    options = ["--recipe=bundled", "--epochs=1", "--folds=2", *(f"--set={setting}" for setting in settings)]
    assert not command("fit", "--data", cohort, "--out", tmp_path / "run", "--cache", cache, *options)
    assert len(list(tmp_path.glob("run/work/*/curves.csv"))) == 4
    assert metrics_of(tmp_path / "run")["n"] == 24
