import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from shapely import box

import napari_panda as panda
from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score
from napari_panda.synthetic import write_mask
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.tiles import plan_tiles, read_tiles
from tests.helpers import TINY, glass, strips
from training.cluster import Cluster
from training.data.cache import fill_cache
from training.data.folds import assign_folds
from training.data.inventory import DataOptions, take_inventory
from training.data.masks import allowed_patterns
from training.data.slide_folder import grouped
from training.data.sources import LabelledSlide
from training.errors import TrainingError
from training.fitting.sampling import TilePool, balanced
from training.recipe import load_recipe
from training.tables import Label, read_groups, read_labels

RECIPE = load_recipe("default", ["tiling.mpp=2", "tiling.tile_px=32"])


def slide_of(label):
    return LabelledSlide(label, Path(), None, None, (label.image_id,), "")


@pytest.fixture(scope="module")
def entries(cohort, cache):
    return fill_cache(cache, take_inventory(DataOptions(cohort))[0], RECIPE, Cluster())[0]


def test_every_problem_is_listed_at_once_and_none_blocks_the_rest(cohort, tmp_path, slide_file):
    slides = sorted((cohort / "train_images").iterdir())
    for name, source in {"007": 0, "Case B": 1, "copy": 1, "twice": 2, "clash": 3, "stray": 4}.items():
        shutil.copy(slides[source], tmp_path / f"{name}.TIFF")
    (tmp_path / "broken.svs").write_text("nothing")
    slide_file(glass(), mpp=None, name="bare.tiff")
    rows = [("007", 0, "benign"), ("case b.tiff", 1, "3 + 3"), ("copy", 2, ""), ("twice", 1, ""), ("twice", 4, "")]
    rows += [("clash", 2, "4+3"), ("gone", 1, ""), ("broken", 1, ""), ("bare", 0, "")]
    pd.DataFrame(rows, columns=["Slide ID", "ISUP", "Gleason"]).to_excel(tmp_path / "labels.xlsx", index=False)
    sources, problems = take_inventory(DataOptions(tmp_path))
    assert [source.name for source in sources] == ["007", "case b.tiff", "copy"]
    assert sources[1].group == sources[2].group != sources[0].group
    assert {problem.image_id for problem in problems} == {"twice", "clash", "gone", "broken", "bare", "copy", "stray"}


def test_tile_folders_are_read_by_class_and_slide(tmp_path):
    for name in ("Benign/a_1.png", "gleason 4/a_2_3.JPG", "G5/b/1.png", "3/loose.png", "stroma/c_1.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(glass(40, 40)).save(tmp_path / name)
    with pytest.raises(TrainingError, match="--mpp"):
        take_inventory(DataOptions(tmp_path))
    sources, problems = take_inventory(DataOptions(tmp_path, mpp=0.5))
    assert {(source.pattern, source.group) for source in sources} == {(0, "a"), (4, "a"), (5, "b"), (3, "")}
    assert [Path(problem.where).name for problem in problems] == ["stroma"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999))
def test_folds_keep_patients_and_duplicates_together(seed):
    rng = np.random.default_rng(seed)
    labels = [Label(str(number), int(rng.integers(6)), patient=str(rng.integers(50))) for number in range(60)]
    duplicates = {str(number): str(rng.integers(5)) for number in rng.choice(60, 10)}
    folds = assign_folds(grouped(list(map(slide_of, labels)), duplicates), 3, seed)
    for ties in ({label.image_id: label.patient for label in labels}, duplicates):
        assert len({(tie, folds[name]) for name, tie in ties.items()}) == len(set(ties.values()))


def test_pandas_folds_are_even_in_every_lab_and_grade(shared_data):
    labels, problems = read_labels(shared_data / "panda-tables/train.csv")
    assert (len(labels), len(problems)) == (10_615, 1)
    folds = assign_folds(
        grouped(list(map(slide_of, labels)), read_groups(shared_data / "panda-tables/duplicates.csv")), 5, 0
    )
    totals = Counter((label.lab, label.isup) for label in labels)
    counts = Counter((label.lab, label.isup, folds[label.image_id]) for label in labels)
    assert all(count / totals[key[:2]] == pytest.approx(0.2, abs=0.02) for key, count in counts.items())


def test_the_cache_holds_the_tiles_that_grading_cuts(entries):
    slide = panda.open_slide(entries[3].source.path)
    tiles, _ = next(read_tiles(slide, plan_tiles(slide, find_tissue(slide), RECIPE.tiling), 999))
    assert np.array_equal(entries[3].tiles(np.arange(len(tiles))), tiles)
    assert np.array_equal(entries[3].tiles(np.array([5]))[0], tiles[5])


def test_the_cache_is_kept_until_an_input_changes(entries, tmp_path, slide_file):
    source = entries[1].source
    source = replace(source, mask=Path(shutil.copy(source.mask, tmp_path)))
    blank = replace(source, label=Label("blank", 0), path=slide_file(glass()), mask=None, fingerprints=("blank",))

    def fill(recipe=RECIPE):
        (entry,), problems = fill_cache(tmp_path / "cache", [source, blank], recipe, Cluster())
        return (entry.path, entry.path.stat().st_mtime_ns), [problem.action for problem in problems]

    first, actions = fill()
    assert (fill()[0], actions) == (first, ["left out"])
    assert fill(load_recipe("default", ["tiling.mpp=2", "tiling.tile_px=48"]))[0] != first
    write_mask(source.mask, np.ones((64, 64), np.uint8), 2.0)
    second, actions = fill()
    assert second != first and "kept without its mask" in actions


STROMA, THREE, FOUR, MIXED, UNMARKED = np.array(
    [[0, 1, 0, 0, 0, 0], [0, 0.5, 0, 0.5, 0, 0], [0, 0.4, 0, 0, 0.6, 0], [0, 0.4, 0, 0.3, 0.3, 0], [1, 0, 0, 0, 0, 0]]
)
CANCER = np.array([0, 0, 1, 0, 0, 0])


@pytest.mark.parametrize(
    ("score", "lab", "tiles", "expected"),
    [
        ("3+4", "radboud", [STROMA, THREE, FOUR, MIXED, UNMARKED], ["0", "3", "4", "34", "034"]),
        ("4+5", "radboud", [STROMA, FOUR], ["045", "45"]),
        ("4+4", "Karolinska", [STROMA, CANCER], ["0", "4"]),
        ("4+3", "karolinska", [STROMA, CANCER], ["0", "34"]),
        ("0+0", "radboud", [THREE, UNMARKED], ["0", "0"]),
    ],
)
def test_tile_labels_follow_the_mask_as_far_as_the_score_allows(score, lab, tiles, expected):
    allowed = allowed_patterns(Label("a", ISUP_OF_SCORE[score], score, lab), np.ones(len(tiles)), np.array(tiles))
    assert ["".join(np.array(list("0345"))[row]) for row in allowed] == expected


def test_sampling_evens_out_grades_and_labs():
    chances = balanced(np.ones(7), [0, 0, 0, 0, 0, 3, 3], list("aaaabab"), 1.0)
    assert chances == pytest.approx([1 / 16] * 4 + [1 / 4] * 3)


def test_composed_biopsies_have_every_grade_and_obey_the_rule(entries):
    pool, grades = TilePool(entries, RECIPE, True), set()
    for seed in range(60):
        picks, score = pool.compose(np.random.default_rng(seed))
        classes = np.concatenate([entry.index().classes[positions] for entry, positions in picks])
        assert biopsy_score(np.bincount(classes, minlength=4)[1:]) == score
        grades.add(ISUP_OF_SCORE[score])
    assert grades == set(range(6))


def test_reviews_become_labels_and_undrawn_tissue_stays_unlabelled(slide_file, tmp_path):
    first, second = panda.Reviewer("first"), panda.Reviewer("second")
    for number, finding in enumerate(["0+0", "0+0", "3+3", "4+4", "asap", None]):
        image = strips((32, 32, 480, 200 + number), size=(256, 512))
        review = panda.open_review(slide_file(image, mpp=2, name=f"data/case-{number // 2}/{number}.tiff"))
        if finding:
            review.sign(finding, first)
        if number in (2, 3, 4):
            review.add_region("3", box(0, 0, 600, 512), first)
            review.add_region("excluded" if number == 2 else "cribriform", box(0, 0, 300, 512), first)
    review = panda.open_review(tmp_path / "data/case-0/1.tiff")
    review.sign("3+3", second)

    sources, problems = take_inventory(DataOptions(tmp_path / "data"))
    assert {problem.image_id: problem.action for problem in problems} == {
        "1": "left out",
        "4": "kept for its regions",
        "5": "left out",
    }
    entries = {e.source.name: e for e in fill_cache(tmp_path / "cache", sources, RECIPE, Cluster())[0]}
    assert set(entries) == {"0", "2", "3", "2/3", "3/3", "3/4", "4/3", "4/4"}
    assert len({entries[name].source.group for name in ("2", "3", "2/3", "3/4")}) == 1
    assert set(entries["3"].index().classes) == {-1} and set(entries["3/4"].index().classes) == {2}
    assert len(entries["2"].index().tissue) < 0.8 * len(entries["3"].index().tissue)
    assert not [p for p in take_inventory(DataOptions(tmp_path / "data", reviewer="First"))[1] if p.image_id == "1"]


def test_a_cluster_cuts_the_same_tiles(cohort, tmp_path):
    sources, recipe = take_inventory(DataOptions(cohort))[0][:2], load_recipe("default", TINY)
    here, _ = fill_cache(tmp_path / "here", sources, recipe, Cluster())
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        there, _ = fill_cache(tmp_path / "there", sources, recipe, Cluster(scheduler=cluster.scheduler_address))
    for ours, theirs in zip(here, there, strict=True):
        positions = np.arange(len(ours.index().grid))
        assert len(positions) and np.array_equal(ours.tiles(positions), theirs.tiles(positions))
