"""Real biopsies, stored and stained as the users of other tools have reported theirs."""

import subprocess
import sys

import pytest

import napari_panda as panda

LIKE_CLEAN = {
    "A": "padded-levels ycbcr-tagged-rgb faded-A pink-glass dim-glass violet-pen black-fill planes-tagged-ycbcr "
    "grey-pages 12-bit macro-first",
    "K": "sparse webp jpeg2000 jpegxl",
    "C": "faded-C",
}


@pytest.fixture(scope="module")
def graded(shared_data, bundled, tmp_path_factory):
    script, folder = shared_data.parent / "cases" / "make_cases.py", tmp_path_factory.mktemp("cases")
    if not script.exists():
        pytest.skip("the cases are not beside the data")
    subprocess.run([sys.executable, "-B", script, folder], check=True)
    results = {}

    def result_of(name):
        if name not in results:
            with panda.open_slide(next(folder.glob(f"{name}.*"))) as slide:
                results[name] = panda.grade(slide, bundled)
        return results[name]

    return result_of


@pytest.mark.parametrize(("name", "twin"), [(name, twin) for twin in LIKE_CLEAN for name in LIKE_CLEAN[twin].split()])
def test_a_case_is_graded_like_its_clean_twin(graded, name, twin):
    result, clean = graded(name), graded(f"clean-{twin}")
    assert result.measurement.tissue_mm2 == pytest.approx(clean.measurement.tissue_mm2, rel=0.15)
    assert result.answer.expected_grade == pytest.approx(clean.answer.expected_grade, abs=0.35)
    assert (len(result.cores), result.warning) == (len(clean.cores), "")
    assert any("ink" in note for note in result.notes) == (name == "violet-pen" or twin == "K")


@pytest.mark.parametrize("kind", ["tif", "zarr"])
def test_both_scan_regions_are_graded(graded, kind):
    result = graded(f"two-regions-{kind}")
    assert (result.isup > 0, len(result.cores)) == (True, 2)
    assert result.measurement.tissue_mm2 == pytest.approx(7.1, rel=0.05)


def test_saffron_is_tissue(graded):
    assert graded("saffron").measurement.tissue_mm2 == pytest.approx(1.31, rel=0.15)


def test_pen_over_the_tumour_gives_no_grade(graded):
    with pytest.raises(panda.RefusedError, match="hidden by ink"):
        graded("pen-over-tumour")


def test_a_biopsy_of_crumbs_is_one_core(shared_data, bundled):
    with panda.open_slide(next((shared_data / "panda-mini" / "train_images").glob("0a4b7a74*"))) as slide:
        assert len(panda.grade(slide, bundled).cores) == 1
