from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely import box

import napari_panda as panda
from napari_panda.grading.measurement import TissueMap
from napari_panda.grading.spots import SPOT_UM, suspicious_spots
from napari_panda.synthetic import draw_biopsy
from napari_panda.tissue.cores import find_cores, merge_cores, split_core, suggest_specimen
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.outline import tissue_pieces
from tests.helpers import BAG, MOSAIC, always, painted_result, strips, write_model

UPPER, LOWER = (64, 64, 2624, 256), (64, 384, 1984, 576)  # at 4 µm/px: 10.24 and 7.68 mm long


@pytest.fixture
def two_cores(slide_file):
    return panda.open_slide(slide_file(strips(UPPER, LOWER, size=(640, 2688)), mpp=4), mpp=4)


def tissue_map(slide, patterns, change=list):
    result = painted_result(slide, patterns)
    return TissueMap(result.mask, result.tiles, change(result.cores))


def two_foci(x, y):
    """On the upper core: 2.56 mm of pattern 3, a gap of 2.56 mm, and 1.28 mm of pattern 4."""
    return (y < 1200) * (3 * ((x > 1280) & (x < 3840)) + 4 * ((x > 6400) & (x < 7680)))


@pytest.mark.parametrize("seed", range(8))
def test_lengths_are_within_5_percent_on_curved_and_diagonal_cores(slide_file, seed):
    rng = np.random.default_rng(seed)
    shape = {"length_mm": rng.uniform(2.5, 9), "width_mm": rng.uniform(0.4, 0.9), "angle_degrees": rng.uniform(0, 180)}
    biopsy = draw_biopsy({}, seed=seed, mpp=4, bend=rng.uniform(0, 2.2), cores=1 + seed % 2, **shape)
    cores = find_cores(tissue_pieces(find_tissue(panda.open_slide(slide_file(biopsy.image, mpp=4)))))
    assert sorted(core.length_mm for core in cores) == pytest.approx(sorted(biopsy.core_lengths_mm), rel=0.05)


def test_fragments_in_line_are_one_core_and_neighbours_are_two():
    pieces = [box(0, 0, 3000, 700), box(3600, 50, 4200, 650), box(4900, 0, 8000, 700), box(0, 1000, 7000, 1700)]
    cores = find_cores([*pieces, box(2000, 1800, 2100, 1900)])
    assert [core.length_mm for core in cores] == pytest.approx([6.7, 7.0], rel=0.02)
    assert cores[1].outline.contains(shapely.Point(2050, 1850))


def test_splitting_and_merging_keep_the_length():
    (core,) = find_cores([box(0, 0, 8000, 700)])
    halves = split_core(core, (3000, -100), (3000, 800))
    assert [half.length_mm for half in halves] == pytest.approx([3, 5], rel=0.02)
    assert merge_cores(halves).length_mm == pytest.approx(8, rel=0.02)
    assert split_core(core, (3000, 900), (3000, 1800)) == [core]


def test_a_broad_specimen_is_not_a_needle_biopsy():
    assert suggest_specimen([box(0, 0, 15000, 1900), box(0, 3000, 15000, 4000)]) == "biopsy"
    assert suggest_specimen([box(0, 0, 9000, 6000), box(0, 7000, 9000, 7800)]) == "other"


def test_a_broad_specimen_gets_a_map_but_no_grade(run, slide_file, tmp_path):
    path = slide_file(strips((0, 0, 1400, 1400), size=(1536, 1536)), mpp=2)
    model = write_model(tmp_path / "m", BAG, change=always(2))
    result = panda.grade(panda.open_slide(path), panda.load_model(model))
    assert (result.isup, result.distribution, result.map_score, result.cores) == (None, None, None, ())
    assert result.measurement.tissue_mm2 == pytest.approx(2.8**2, rel=0.02)
    assert run("grade", path, "--model", model, "--out", tmp_path) == 1
    assert run("grade", path, "--model", model, "--out", tmp_path, "--specimen", "biopsy") == 0


def test_tumour_is_measured_with_and_without_gaps(two_cores):
    measured = tissue_map(two_cores, two_foci).measure()
    upper, lower = measured.cores
    assert (upper.length_mm, upper.tumour_mm, upper.span_mm) == pytest.approx((10.24, 3.84, 6.4), rel=0.03)
    assert upper.shares == pytest.approx((2 / 3, 1 / 3, 0), abs=0.01)
    assert (upper.score, lower.score, lower.tumour_mm, measured.positive_cores) == ("3+4", "0+0", 0, (1, 2))


def test_a_stray_predicted_tile_changes_nothing_but_the_smallest_drawn_region_does(two_cores):
    def with_strays(x, y):
        return np.where((y == 576) & ((x == 1984) | (x == 9664)), 5, two_foci(x, y))

    tissue = tissue_map(two_cores, with_strays)
    assert (tissue.measure().score, tissue.measure().cores[0].span_mm) == ("3+4", pytest.approx(6.4, rel=0.03))
    assert tissue.measure([("5", box(2000, 600, 2004, 604))]).score == "3+5"


@pytest.mark.parametrize(
    ("corrections", "scores", "features"),
    [
        ([("benign", box(6000, 0, 8000, 1200))], ("3+3", "0+0"), ()),
        ([("cribriform", box(1000, 0, 4000, 1200))], ("4+4", "0+0"), ("cribriform",)),
        ([("cribriform", box(1000, 0, 4000, 1200)), ("3", box(0, 0, 4100, 1200))], ("3+4", "0+0"), ()),
        ([("intraductal", box(1000, 1400, 4000, 2400))], ("3+4", "0+0"), ("intraductal",)),
        (
            [("intraductal", box(1000, 1400, 4000, 2400)), ("3", box(5000, 1400, 6000, 2400))],
            ("3+4", "4+3"),
            ("intraductal",),
        ),
        ([("perineural", box(1000, 0, 4000, 1200))], ("3+4", "0+0"), ("perineural",)),
    ],
)
def test_corrections(two_cores, corrections, scores, features):
    measured = tissue_map(two_cores, two_foci).measure(corrections)
    assert (tuple(core.score for core in measured.cores), measured.features) == (scores, features)


def test_an_excluded_stretch_is_neither_core_nor_tumour(two_cores):
    upper = tissue_map(two_cores, two_foci).measure([("excluded", box(0, 0, 3840, 1200))]).cores[0]
    assert (upper.length_mm, upper.tumour_mm, upper.score) == (
        pytest.approx(6.66, rel=0.03),
        pytest.approx(1.28, rel=0.05),
        "4+4",
    )


def test_levels_count_once_with_the_longest_tumour_and_the_findings_of_all(two_cores):
    def low_grade_above(x, y):
        return 3 * ((y < 1200) & (x > 1280) & (x < 3328))

    levels = tissue_map(two_cores, low_grade_above, lambda cores: [replace(core, level_group=1) for core in cores])
    below = box(1000, 1400, 2600, 2400)
    measured = levels.measure([("cribriform", below), ("perineural", below)])
    (core,) = [core for core in measured.cores if core.counts]
    assert (measured.positive_cores, measured.score, core.score) == ((1, 1), "3+4", "3+4")
    assert measured.features == core.features == ("cribriform", "perineural")
    assert (core.length_mm, core.tumour_mm) == pytest.approx((10.24, 2.05), rel=0.03)


def test_crumbs_are_not_cores():
    crumbs = [box(0, 0, 1000, 400), box(3000, 4000, 3800, 4400), box(0, 8000, 220, 8220)]
    assert len(find_cores(crumbs)) == 1
    (core,) = find_cores([*crumbs, box(8000, 0, 8700, 9000)])
    assert all(core.outline.contains(crumb) for crumb in crumbs)


def test_serial_sections_are_proposed_as_levels_and_other_cores_are_not(slide_file, bundled):
    shape = {"length_mm": 4.5, "width_mm": 0.5, "mpp": 2, "bend": 0.2}
    one, other = (draw_biopsy({3: 0.2, 5: 0.3}, seed=seed, **shape).image for seed in (3, 4))
    next_section = (255 * (one[::-1, ::-1] / 255) ** 0.8).astype(np.uint8)
    result = panda.grade(panda.open_slide(slide_file(np.vstack([one, other, next_section]), mpp=2)), bundled)
    assert [core.level_group for core in result.cores] == [1, None, 1]
    assert result.measurement.positive_cores[1] == 2


def test_an_excluded_core_counts_nowhere(two_cores):
    without_upper = tissue_map(two_cores, two_foci, lambda cores: [replace(cores[0], excluded=True), cores[1]])
    assert (without_upper.measure().positive_cores, without_upper.measure().score) == ((0, 1), "0+0")


def test_spots_lie_apart_with_the_worst_first(two_cores):
    spots = suspicious_spots(painted_result(two_cores, two_foci).tiles, 9)
    assert [spot.tile.pattern[0] for spot in spots[:3]] == [4, 4, 4]
    assert all(np.hypot(a.x - b.x, a.y - b.y) >= SPOT_UM for a in spots for b in spots if a is not b)


@pytest.mark.parametrize("network", [BAG, MOSAIC], ids=["bag", "mosaic"])
def test_a_cores_answer_is_that_of_the_core_alone(tmp_path, slide_file, network):
    biopsy = draw_biopsy({4: 0.5}, seed=2, length_mm=2, mpp=2, cores=2)
    slide, model = (
        panda.open_slide(slide_file(biopsy.image, mpp=2)),
        panda.load_model(write_model(tmp_path / "m", network)),
    )
    result = panda.grade(slide, model)
    alone = panda.grade(slide, model, region=result.cores[1].outline.buffer(40))
    assert len(result.cores) == 2 and len(alone.tiles) < 0.6 * len(result.tiles)
    if network is MOSAIC:
        assert result.core_answers == (None, None) and alone.answer
    else:
        assert result.core_answers[1].uncalibrated == pytest.approx(alone.answer.uncalibrated, abs=0.01)
    with pytest.raises(panda.RefusedError, match="no tissue in that region"):
        panda.grade(slide, model, region=box(0, 0, 20, 20))


def test_a_model_that_knows_no_benign_class_works_inside_a_region(tmp_path, biopsy_path):
    model = panda.load_model(
        write_model(tmp_path / "m", BAG | {"slide_head": None, "pattern_head": {"classes": [3, 4, 5]}})
    )
    result = panda.grade(panda.open_slide(biopsy_path), model, region=box(500, 0, 1500, 2000))
    assert result.answer is None and result.map_score != "0+0"
