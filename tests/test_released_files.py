"""What release 0.1.0 stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile

import napari_panda as panda
from napari_panda.export.report import case_report, slide_report
from napari_panda.review.entries import Roi, Ruler
from napari_panda.review.out_folders import gather_results_below
from napari_panda.review.review_store import BESIDE
from napari_panda.settings import load_settings
from napari_panda.slides.file_fingerprints import file_fingerprints
from tests.helpers import PINK, glass, table
from tests.slide_files import write_pages
from training.held_out.predictions import read_record

RELEASED = Path(__file__).parent / "released" / "0.1.0"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def slides(tmp_path):
    """The release's files, with its data folder as the user's."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    for file in (*(tmp_path / "out").glob("*.json"), *(tmp_path / "home" / "graded").iterdir()):
        file.write_text(file.read_text().replace("/released", tmp_path.as_posix()))
    return tmp_path / "slides"


def assert_whole(review, name, shift=(0, 0)):
    expected, result = EXPECTED[name], review.result
    assert (result.distribution, result.isup, result.gleason) == (
        tuple(expected["distribution"]),
        expected["isup"],
        expected["gleason"],
    )
    assert (list(result.remarks), len(result.tiles), review.slide.mpp) == (
        expected["notes"],
        expected["tiles"],
        expected["mpp"],
    )
    assert result.tiles.cancer.sum() == pytest.approx(expected["cancer"])
    assert (review.measurement.score, [core.site for core in review.cores]) == (expected["score"], expected["sites"])
    assert review.measurement.tissue_mm2 == pytest.approx(expected["tissue_mm2"], rel=0.01)
    assert [
        [finding, (np.array(outline.bounds) - shift * 2).tolist()] for finding, outline in review.regions.values()
    ] == expected["regions"]
    assert [[v.reviewer, v.finding, v.comment, v.blind] for v in review.verdicts] == expected["verdicts"]
    assert not review.warnings and "not for diagnosis" in slide_report(review) + case_report("1", [review])


@pytest.mark.parametrize("name", ["reviewed.tiff", "typed.tiff", "batch.tiff"])
def test_reviews_and_results_open_whole_and_their_files_stay_as_they_are(slides, name):
    for _ in range(2):
        assert_whole(review := panda.open_review(slides / name), name)
    assert "Grade it again" in review.outcome.notes[-1]
    for file in (RELEASED / "slides" / BESIDE).iterdir():
        assert (slides / BESIDE / file.name).read_bytes() == file.read_bytes()


def test_rulers_region_grades_and_drafts_are_kept(slides):
    review = panda.open_review(slides / "reviewed.tiff")
    (ruler,), (roi,) = review.shapes(Ruler).values(), review.shapes(Roi).values()
    assert (ruler.length, review.cores_confirmed, review.comment_of(panda.Reviewer("first"))) == (800, True, "A draft")
    assert list(review.region_outcome(roi).answer.distribution) == EXPECTED["reviewed.tiff"]["roi"]
    review.add_region("3", shapely.box(0, 0, 99, 99), panda.Reviewer("first"))
    assert [finding for finding, _ in panda.open_review(review.slide.path).regions.values()] == ["benign", "5", "3"]


def test_a_review_that_was_opened_once_survives_de_identification(slides, home):
    panda.open_review(path := slides / "reviewed.tiff")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["ImageDescription"].overwrite("none")
    shutil.rmtree(home)
    assert_whole(panda.open_review(path), "reviewed.tiff")


def test_work_on_one_of_two_scan_regions_stays_on_its_tissue_and_is_flagged(slides):
    review = panda.open_review(slides / "two-regions.ome.tif")
    second = review.slide.reader.source.regions[1]
    assert_whole(review, "two-regions.ome.tif", shift=(2 * second.x, 2 * second.y))
    assert second.y > 0 and "only one of the slide's scan regions" in review.outcome.warning
    assert review.result.cores[0].outline.contains(shapely.Point(560, 2 * second.y + 300))


def test_a_review_goes_to_the_one_of_two_slides_that_it_names(slides):
    """That release gave these two the same fingerprint."""
    images = [glass(3072, 3072), glass(3072, 3072)]
    images[1][1900:1930, 2200:2230] = PINK
    paths = [write_pages(slides / f"{number}.tif", [image], [2]) for number, image in enumerate(images)]
    (former,) = {file_fingerprints(path, 3072, 3072)[0] for path in paths}
    content = json.loads((slides / BESIDE / f"{EXPECTED['typed.tiff']['fingerprint']}.review.json").read_bytes())
    (slides / BESIDE / f"{former}.review.json").write_text(
        json.dumps(content | {"slide": former, "slide_name": "1.tif"})
    )
    assert [len(panda.open_review(path).verdicts) for path in paths] == [0, 1]


def test_a_time_without_a_zone_is_damage(slides):
    file = slides / BESIDE / f"{EXPECTED['reviewed.tiff']['fingerprint']}.review.json"
    file.write_text(file.read_text(encoding="utf-8").replace('Z"', '"', 1), encoding="utf-8")
    review = panda.open_review(slides / "reviewed.tiff")
    assert "is damaged" in review.warnings[0] and len(review.verdicts) == 2


def test_an_output_folder_is_found_on_another_computer(slides, home, tmp_path):
    shutil.rmtree(home)
    gather_results_below(tmp_path)
    assert_whole(panda.open_review(slides / "batch.tiff"), "batch.tiff")


def test_an_output_folder_keeps_its_rows_and_results_when_it_is_used_again(run, slides, tmp_path, in_this_process):
    out = tmp_path / "out"
    before = table(out)
    assert run("grade", slides / "typed.tiff", "--out", out) == 0  # at the spacing that was typed back then
    assert {name: {column: table(out)[name][column] for column in row} for name, row in before.items()} == {
        name: row | {"path": table(out)[name]["path"]} for name, row in before.items()
    }
    assert run("grade", slides / "batch.tiff", "--out", out) == 0
    assert list(table(out)) == ["blank", "typed", "batch"] and table(out)["batch"]["model"] == "mine"
    review = panda.open_review(slides / "batch.tiff")
    review.pick(next(outcome for outcome in review.results.all() if outcome.model == "bundled"))
    assert_whole(review, "batch.tiff")


def test_settings_and_what_was_seen_are_kept(slides):
    second = panda.Reviewer.remembered()
    assert (second, panda.load_model(fast=False).name) == (panda.Reviewer("second", blind=True), "mine")
    (review := panda.open_review(slides / "typed.tiff")).sign("3+4", second)
    assert not review.verdict_of(second).blind
    panda.Reviewer("third").remember()
    assert load_settings().model_dump(exclude={"winner_declined"}) == {
        "default_model": "mine",
        "reviewer": "third",
        "blind": False,
    }


def test_a_model_gives_its_answers_and_knows_its_training_slides(slides):
    model, slide = panda.load_model("mine", fast=False), panda.open_slide(slides / "batch.tiff")
    tile = np.asarray(slide.pyramid[0])[100:228, 100:228]
    assert model.version == EXPECTED["mine"]["version"]
    assert model.score_tiles([tile], 2)[0] == pytest.approx(EXPECTED["mine"]["tile"], abs=1e-5)
    result = panda.grade(slide, model)
    assert result.provenance.trained_on_slide
    assert result.distribution == pytest.approx(EXPECTED["mine"]["distribution"], abs=0.01)


def test_a_training_runs_record_can_still_be_combined(tmp_path):
    rows = [{"image_id": "a", "uncalibrated": [0, 0, 1, 0, 0, 0], "published_grade": 2, "message": ""}]
    rows += [{"image_id": "b", "uncalibrated": None, "published_grade": None, "message": "Blurred."}]
    (tmp_path / "held_out.json").write_text(json.dumps({"labels": [], "graded": rows}))
    _, outcomes = read_record(tmp_path / "held_out.json")
    assert (outcomes["a"].answer.isup, outcomes["b"].status, outcomes["b"].message) == (2, "refused", "Blurred.")
