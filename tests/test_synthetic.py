import csv

import numpy as np
import openslide
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score
from napari_panda.synthetic import draw_biopsy, write_cohort, write_mask, write_slide
from napari_panda.synthetic.__main__ import app

SHARES = {3: 0.3, 4: 0.25, 5: 0.15}
SMALL = {"length_mm": 1.0, "width_mm": 0.4, "mpp": 2.0}


@pytest.fixture(scope="module")
def biopsy():
    return draw_biopsy(SHARES, seed=0, length_mm=2.5, width_mm=0.6, mpp=2.0)


def read_level(slide, level):
    return np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]))[..., :3]


def test_the_seed_decides_the_pixels():
    first, again, other = (draw_biopsy(SHARES, seed=seed, **SMALL) for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image)
    assert np.array_equal(first.mask, again.mask)
    assert not np.array_equal(first.image, other.image)


@pytest.mark.parametrize("pattern", SHARES)
def test_each_pattern_takes_its_share_in_one_stretch(biopsy, pattern):
    stretch = biopsy.regions == pattern
    assert stretch.sum() / np.count_nonzero(biopsy.regions) == pytest.approx(SHARES[pattern], abs=0.02)
    assert np.bincount(ndimage.label(stretch)[0][stretch]).max() > 0.95 * stretch.sum()
    assert stretch[biopsy.mask == pattern].mean() > 0.85


def test_labels_lie_on_the_tissue(biopsy):
    assert set(np.unique(biopsy.mask)) == {0, 1, 2, 3, 4, 5}
    assert np.array_equal(biopsy.mask > 0, biopsy.regions > 0)
    stained = biopsy.image[..., 1] < 225
    assert not stained[~ndimage.binary_dilation(biopsy.mask > 0, iterations=4)].any()
    assert stained[biopsy.mask >= 2].mean() > 0.95


@pytest.mark.parametrize(("shares", "values"), [({}, {0, 1, 2}), ({4: 1.0}, {0, 1, 4}), ({5: 1.0}, {0, 1, 5})])
def test_only_the_classes_asked_for_appear(shares, values):
    assert set(np.unique(draw_biopsy(shares, seed=3, **SMALL).mask)) == values


@pytest.mark.parametrize("mpp", [0.5, 4.0])
def test_the_layout_does_not_depend_on_the_spacing(mpp):
    masks = [draw_biopsy(SHARES, seed=4, length_mm=0.8, width_mm=0.3, mpp=step).mask for step in (1.0, mpp)]
    rows, columns = np.mgrid[130:420:4, 130:900:4] + 2
    assert (masks[0][rows, columns] == masks[1][(rows / mpp).astype(int), (columns / mpp).astype(int)]).mean() > 0.95


@pytest.mark.parametrize(("bend", "angle"), [(0.0, 0), (1.5, 40), (-0.3, 90)])
def test_cores_stay_apart_and_keep_their_length_in_any_pose(bend, angle):
    drawn = draw_biopsy({}, seed=5, length_mm=2.0, width_mm=0.3, mpp=4.0, cores=2, bend=bend, angle_degrees=angle)
    pieces, _ = ndimage.label(drawn.regions)
    areas_mm2 = np.sort(np.bincount(pieces.ravel())[1:])[-2:] * (drawn.mpp / 1000) ** 2
    assert areas_mm2 / 0.3 == pytest.approx(drawn.core_lengths_mm, rel=0.08)


def test_a_straight_core_is_as_long_as_stated():
    drawn = draw_biopsy({}, seed=6, bend=0, angle_degrees=90, **SMALL)
    assert drawn.regions.any(axis=1).sum() * drawn.mpp / 1000 == pytest.approx(drawn.core_lengths_mm[0], abs=0.06)


def test_stain_changes_the_colour_and_not_the_tissue():
    red, blue = (draw_biopsy(SHARES, seed=7, stain=stain, **SMALL) for stain in (-1, 1))
    assert np.array_equal(red.mask, blue.mask)
    shift = blue.image[blue.mask > 0].mean(axis=0) - red.image[red.mask > 0].mean(axis=0)
    assert shift[0] < -10
    assert shift[2] > 10


@pytest.mark.parametrize(
    "bad",
    [{"shares": {2: 0.5}}, {"shares": {3: 0.7, 4: 0.7}}, {"shares": {3: -0.1}}, {"mpp": 0}, {"cores": 0}, {"bend": 9}],
)
def test_impossible_requests_are_refused(bad):
    with pytest.raises(ValueError):
        draw_biopsy(**{"shares": {}, "seed": 0, **bad})


@pytest.mark.parametrize(("lossless", "error"), [(True, 0), (False, 4)])
def test_openslide_reads_the_pyramid(biopsy, tmp_path, lossless, error):
    write_slide(tmp_path / "slide.tiff", biopsy.image, biopsy.mpp, lossless=lossless)
    with openslide.OpenSlide(tmp_path / "slide.tiff") as slide:
        assert slide.properties["openslide.vendor"] == "generic-tiff"
        assert slide.level_downsamples == (1, 4, 16)
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(biopsy.mpp)
        assert np.abs(read_level(slide, 0).astype(int) - biopsy.image).mean() <= error
        assert read_level(slide, 2).mean(axis=(0, 1)) == pytest.approx(biopsy.image.mean(axis=(0, 1)), abs=2)


def test_a_slide_can_lack_its_spacing(biopsy, tmp_path):
    write_slide(tmp_path / "slide.tiff", biopsy.image[:301, :203], None)
    with openslide.OpenSlide(tmp_path / "slide.tiff") as slide:
        assert slide.dimensions == (203, 301)
        assert "openslide.mpp-x" not in slide.properties


def test_masks_keep_their_values_at_every_level(biopsy, tmp_path):
    write_mask(tmp_path / "mask.tiff", biopsy.mask, biopsy.mpp)
    with openslide.OpenSlide(tmp_path / "mask.tiff") as slide:
        for level, factor in enumerate((1, 4, 16)):
            assert np.array_equal(read_level(slide, level)[..., 0], biopsy.mask[::factor, ::factor])


def test_cohort_labels_agree_with_the_masks(tmp_path):
    write_cohort(tmp_path, slides=18, seed=8, **SMALL)
    rows = list(csv.DictReader((tmp_path / "train.csv").read_text().splitlines()))
    assert [int(row["isup_grade"]) for row in rows] == [0, 1, 2, 3, 4, 5] * 3
    assert len({(row["data_provider"], row["isup_grade"]) for row in rows}) == 12
    for row in rows:
        assert (tmp_path / "train_images" / f"{row['image_id']}.tiff").is_file()
        with openslide.OpenSlide(tmp_path / "train_label_masks" / f"{row['image_id']}_mask.tiff") as slide:
            areas = np.bincount(read_level(slide, 0)[..., 0].ravel(), minlength=6)[3:]
        assert biopsy_score(areas) == row["gleason_score"]
        assert ISUP_OF_SCORE[row["gleason_score"]] == int(row["isup_grade"])


def test_the_command_writes_a_cohort(tmp_path):
    arguments = ["--cohort", "1", str(tmp_path), "--seed", "9", "--length-mm", "1", "--mpp"]
    assert CliRunner().invoke(app, [*arguments, "0"]).exit_code == 2
    assert CliRunner().invoke(app, [*arguments, "4"]).exit_code == 0
    assert [path.name for path in (tmp_path / "train_images").iterdir()] == ["synthetic-9-0000.tiff"]
