"""One answer: the call, the range of grades, and a map that follows them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_panda as panda
from napari_panda.export import wording
from napari_panda.export.geojson import to_geojson
from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score
from napari_panda.grading.pattern_map import following
from napari_panda.grading.tile_scores import TileScores
from napari_panda.models.distributions import grade_range
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.tiles import assemble_mosaic, plan_tiles, read_tiles
from tests.helpers import BAG, MOSAIC, always, outcome_with, painted_result, table, write_model

SEEDED = settings(derandomize=True, deadline=None)
SURE = {"rule_out": 0.1, "range_level": 0.1}


@pytest.fixture
def always_benign(tmp_path):
    """It has no novelty detector, so the bundled model judges its tissue, as for panda-winner."""
    return panda.load_model(write_model(tmp_path / "benign", MOSAIC, change=always(0), calibration=SURE), fast=False)


@pytest.mark.parametrize(
    ("cancer", "fields", "call", "reason"),
    [
        (0.02, SURE, "benign", ""),
        (0.02, {}, "indeterminate", "cannot rule it out"),
        (0.25, SURE, "indeterminate", "only under a probability of 10%"),
        (0.02, SURE | {"doubt": "incomplete"}, "indeterminate", "Not all of the tissue"),
        (0.02, SURE | {"doubt": "unfamiliar"}, "indeterminate", "training data"),
    ],
)
def test_benign_is_said_only_where_cancer_is_ruled_out(cancer, fields, call, reason):
    answer = replace(outcome_with([1 - cancer, cancer, 0, 0, 0, 0]).answer, gleason="0+0", **fields)
    assert (answer.call, "Benign" in wording.one_line(answer)) == (call, call == "benign")
    assert reason in " ".join(wording.cautions(answer))


@pytest.mark.parametrize("grade_only", [False, True])
@pytest.mark.parametrize(
    ("path", "mpp", "call"),
    [
        ("panda-mini/train_images/0a4b7a74*", None, "benign"),
        ("formats/CMU-1-Small-Region.svs", None, "indeterminate"),  # skin
        ("formats/tcga-*.svs", 0.5, "indeterminate"),  # head and neck
    ],
)
def test_unfamiliar_tissue_is_never_benign(shared_data, always_benign, path, mpp, call, grade_only):
    with panda.open_slide(next(shared_data.glob(path)), mpp) as slide:
        assert panda.grade(slide, always_benign, specimen="biopsy", grade_only=grade_only).answer.call == call


def test_the_table_gives_the_call_and_the_range(run, biopsy_path, tmp_path, in_this_process):
    model = write_model(tmp_path / "model", BAG, change=always(0))
    assert not run("grade", biopsy_path, "--model", model, "--out", tmp_path / "out")
    (row,) = table(tmp_path / "out").values()
    assert list(row.items())[-4:] == [("call", "indeterminate"), ("isup_low", "0"), ("isup_high", "0"), ("reason", "")]


@SEEDED
@given(st.integers(0, 2**32), st.integers(0, 5))
def test_an_unfitted_range_holds_the_grade_and_nine_tenths(seed, grade):
    distribution = np.random.default_rng(seed).dirichlet([0.4] * 6)
    low, high = grade_range(distribution, grade, None)
    assert low <= grade <= high and distribution[low : high + 1].sum() >= 0.9


@SEEDED
@given(st.integers(0, 2**32), st.sampled_from(list(ISUP_OF_SCORE)), st.floats(0.01, 30), st.booleans())
def test_any_map_gives_the_answers_score(seed, score, benign, known):
    rng, grid = np.random.default_rng(seed), Grid(0, 0, 125, 6, 20)
    cells = np.argwhere(rng.random(grid.shape) < 0.7)
    tissue = rng.uniform(0.1, 1, len(cells)).astype(np.float32)
    tiles = TileScores(grid, cells, tissue, rng.dirichlet([benign, *rng.uniform(0.05, 2, 3)], len(cells)), None)
    followed = following(tiles, ISUP_OF_SCORE[score], score if known else None)
    mapped = biopsy_score(followed.pattern_areas_mm2)
    assert mapped == score if known else ISUP_OF_SCORE[mapped] == ISUP_OF_SCORE[score]
    assert ((followed.pattern > 0) | followed.to_check)[tiles.cancer >= 0.5].all()


def test_foci_on_a_slide_without_a_cancer_call_are_shown_and_count_as_no_tumour(biopsy_path):
    with panda.open_slide(biopsy_path) as slide:
        painted = painted_result(slide, lambda x, y: 4 * (x < 1200))
    result = replace(painted, prediction=outcome_with([0.7, 0.3, 0, 0, 0, 0]).answer).as_specimen("biopsy")
    assert (result.map_score, result.measurement.positive_cores[0]) == ("0+0", 0)
    assert result.tiles.to_check.tolist() == (painted.tiles.pattern > 0).tolist()
    names = {one["properties"]["classification"]["name"] for one in to_geojson(1, result, {})["features"]}
    assert names == {"Predicted focus to check"}
    assert result.as_specimen("other").measurement.score == "4+4"


def test_augmentation_averages_twelve_views_of_two_grids(run, home, biopsy_path):
    network = MOSAIC | {"slide_head": {"kind": "cumulative", "hidden": [], "gate": True}}

    def sharpen(network):
        """Batch norm is fitted to some pixels, so that the output depends on the input."""
        for _ in range(40):
            network.embed(torch.randint(256, (2, 3, 64, 64)))
        network.slide_head[-1].bias[:3] += 3

    write_model(home / "models" / "mosaic", network, change=sharpen, augmentation="gpu")
    slide, plain = panda.open_slide(biopsy_path), panda.load_model("mosaic", "cpu", fast=False)
    assert not run("models", "augment", "mosaic", "on")
    model = panda.load_model("mosaic", "cpu", fast=False)
    network, grades = model.members[0].network, []
    for shift in (0, 0.5):
        plan = plan_tiles(slide, panda.grade(slide, plain, grade_only=True).mask, network.spec.tiling, shift)
        mosaic = torch.tensor(assemble_mosaic(next(read_tiles(slide, plan, 16))[0], network.spec.tiling))
        views = [mosaic.flip(axes).rot90(turns) for axes in ([], [0], [1], [0, 1]) for turns in range(3)]
        logits = network.slide_logits(network.embed(torch.stack(views).permute(0, 3, 1, 2))[:, None], None)
        grades.append(float(logits[:, 0].mean(dim=0).sigmoid().sum()))
    result, once = (panda.grade(slide, one, grade_only=True) for one in (model, plain))
    assert np.dot(result.answer.uncalibrated, range(6)) == pytest.approx(np.mean(grades), abs=1e-5)
    assert abs(np.dot(once.answer.uncalibrated, range(6)) - np.mean(grades)) > 1e-4
    assert model.version != plain.version and "augmentation was left out" in " ".join(once.notes)


def test_the_five_fold_winner_of_release_0_1_keeps_working(home, biopsy_path):
    def torn(network):
        network.slide_head[-1].weight.zero_()
        network.slide_head[-1].bias[:] = torch.tensor([0.99, 0.45, 0.45, 0.45, 0.45]).logit()

    network = MOSAIC | {"slide_head": {"kind": "cumulative", "primary": False, "hidden": []}}
    folder = write_model(home / "models" / "panda-winner", network, change=torn, format_version=1)
    assert json.loads((folder / "model.json").read_bytes())["calibration"]["decoding"] == "median"
    result = panda.grade(panda.open_slide(biopsy_path), panda.load_model(fast=False), grade_only=True)
    assert (result.provenance.model, result.isup) == ("panda-winner", 3)  # its median is 1
