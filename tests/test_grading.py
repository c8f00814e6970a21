import ctypes
import gc
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import napari_panda as panda
from napari_panda.export import wording
from napari_panda.models.member import HeadOutput, Member
from tests.helpers import BAG, MOSAIC, PINK, always, damage_tiles, glass, write_model


@pytest.fixture(scope="module")
def result(bundled, biopsy_path):
    return panda.grade(panda.open_slide(biopsy_path), bundled)


def test_the_library_loads_neither_torch_nor_qt_to_open_a_slide(biopsy_path):
    code = f"import sys, napari_panda as p; p.open_slide({str(biopsy_path)!r}).pyramid; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "qtpy", "napari"} & set(modules)


def test_a_result_is_whole(result, biopsy):
    assert sum(result.distribution) == pytest.approx(1)
    assert len(result.distribution) == 6
    assert len(result.answer.members) > 1
    assert result.tiles.area_mm2.sum() == pytest.approx((biopsy.regions > 0).sum() / 1e6, rel=0.1)
    assert (len(result.cores), result.answer.tissue_seen, result.notes) == (1, 1, ())


def test_the_real_slide_is_cancer_and_is_known_from_training(bundled, real_slide):
    result = panda.grade(panda.open_slide(real_slide), bundled)
    assert result.isup >= 2
    assert np.mean(result.tiles.pattern == 4) > 0.4
    assert result.provenance.trained_on_slide


def test_progress_rises_and_brings_every_tile_once(bundled, biopsy_path):
    *steps, result = panda.grade_steps(panda.open_slide(biopsy_path), bundled)
    assert [step.done for step in steps] == sorted(step.done for step in steps)
    assert steps[-1].done == 1
    assert np.array_equal(np.concatenate([step.tiles.cells for step in steps if step.tiles]), result.tiles.cells)


def test_grading_asks_for_an_unknown_spacing_and_records_the_answer(bundled, biopsy, slide_file, result):
    path = slide_file(biopsy.image, mpp=None, lossless=False)
    with pytest.raises(panda.UnknownSpacingError, match="Give its µm per pixel"):
        panda.grade(panda.open_slide(path), bundled)
    typed = panda.grade(panda.open_slide(path, mpp=1.0), bundled)
    assert typed.distribution == pytest.approx(result.distribution, abs=1e-6)
    assert (typed.provenance.mpp_given, result.provenance.mpp_given) == (True, False)


def test_a_slide_too_coarse_for_the_model_is_refused(bundled, biopsy_path):
    with pytest.raises(panda.RefusedError, match="too coarse"):
        panda.grade(panda.open_slide(biopsy_path, mpp=4), bundled)


def test_a_mosaic_model_borrows_the_pattern_map_and_says_how_much_it_saw(tmp_path, biopsy_path, result):
    graded = panda.grade(
        panda.open_slide(biopsy_path), panda.load_model(write_model(tmp_path / "m", MOSAIC, change=always(3)))
    )
    assert (graded.isup, graded.gleason, graded.answer.published_grade) == (3, "4+3", 3)
    assert graded.tiles.patterns == pytest.approx(result.tiles.patterns, abs=0.02)
    assert graded.tiles.expected_grade == pytest.approx(3, abs=0.01)
    assert 0.1 < graded.answer.tissue_seen < 0.3
    assert graded.notes == (
        f"The grade rests on {graded.answer.tissue_seen:.0%} of the tissue.",
        "The pattern map is from the model “bundled”.",
    )


@pytest.mark.parametrize("cancer_mosaic", [None, 2])
def test_benign_needs_every_mosaic(tmp_path, biopsy_path, monkeypatch, cancer_mosaic):
    grades = (4 * (mosaic == cancer_mosaic) for mosaic in range(99))
    monkeypatch.setattr(Member, "mosaic_output", lambda *_: HeadOutput(np.eye(6)[next(grades)], None, None))
    model = panda.load_model(write_model(tmp_path / "m", MOSAIC))
    graded = panda.grade(panda.open_slide(biopsy_path), model, grade_only=True)
    assert (graded.isup, graded.answer.tissue_seen, graded.answer.published_grade) == (4 if cancer_mosaic else 0, 1, 0)


def test_mosaics_and_bags_mix_in_one_ensemble(tmp_path, biopsy_path):
    cumulative = MOSAIC | {"slide_head": {"kind": "cumulative", "hidden": [], "gate": True}}
    graded = panda.grade(
        panda.open_slide(biopsy_path), panda.load_model(write_model(tmp_path / "m", cumulative, BAG, MOSAIC))
    )
    assert (len(graded.answer.members), graded.provenance.pattern_model, len(graded.answer.curve)) == (3, "m", 18)
    assert graded.tiles.grades.sum(axis=1) == pytest.approx(1)


def test_a_model_without_a_slide_head_says_so(tmp_path, biopsy_path):
    with pytest.raises(panda.ModelError, match="scores tiles only"):
        panda.grade(
            panda.open_slide(biopsy_path), panda.load_model(write_model(tmp_path / "m", BAG | {"slide_head": None}))
        )


@pytest.mark.parametrize("network", [BAG, MOSAIC], ids=["bag", "mosaic"])
def test_a_partly_read_slide_is_never_benign(tmp_path, slide_file, network):
    image = glass(1024, 2048)
    image[128:896, 128:1920] = PINK
    path = slide_file(image)
    damage_tiles(path, [(1, 3)])
    benign, cancer = (panda.load_model(write_model(tmp_path / str(g), network, change=always(g))) for g in (0, 2))
    with pytest.raises(panda.RefusedError, match="cannot be called benign"):
        panda.grade(panda.open_slide(path), benign, grade_only=True)
    assert "could not be read" in panda.grade(panda.open_slide(path), cancer, grade_only=True).notes[0]
    damage_tiles(path, [(row, column) for row in range(4) for column in range(4)])
    with pytest.raises(panda.RefusedError, match="too much"):
        panda.grade(panda.open_slide(path), cancer, grade_only=True)


@pytest.mark.parametrize(
    ("distribution", "isup", "caution"),
    [
        ((0.02, 0.08, 0.8, 0.1, 0, 0), 2, None),
        ((0.02, 0.08, 0.42, 0.48, 0, 0), 3, "Close call between ISUP 2 and 3."),
        ((0.44, 0.52, 0.04, 0, 0, 0), 1, "Close call between benign and cancer (ISUP 1)."),
        ((0.02, 0.08, 0.3, 0.2, 0.4, 0), 3, "Close call between ISUP 3 and 4."),
    ],
)
def test_a_close_call_is_named(result, distribution, isup, caution):
    assert wording.cautions(replace(result.answer, distribution=distribution, isup=isup)) == (
        [caution] if caution else []
    )


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("tcga-cr-7395-01a-01-ts1.svs", panda.UnknownSpacingError, "pixel size"),
        ("boxes.tiff", panda.UnknownSpacingError, "pixel size"),
        ("test3-DAPI-2-(387).ndpi", panda.RefusedError, "H&E"),
        ("unreadable.svs", panda.SlideError, "unreadable.svs is damaged"),
        ("unopenable.tiff", panda.SlideError, "unopenable.tiff cannot be opened"),
    ],
)
def test_real_files_that_get_no_grade(shared_data, bundled, name, error, message):
    with pytest.raises(error, match=message):
        panda.grade(panda.open_slide(shared_data / "formats" / name), bundled)


def test_the_library_leaves_the_process_as_it_is(tmp_path, biopsy, monkeypatch):
    libraries, load = [], ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name, *a, **k: libraries.append(name) or load(name, *a, **k))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    for name in ("a.png", "a.jpg"):
        Image.fromarray(biopsy.image).save(tmp_path / name)
        model = panda.load_model(write_model(tmp_path / name[2:], BAG), fast=False)
        assert panda.grade(panda.open_slide(tmp_path / name, 1), model).answer
    assert Image.MAX_IMAGE_PIXELS == 1000 and gc.isenabled() and "libc.so.6" not in libraries
