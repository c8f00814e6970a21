import csv
import json
import re

import pytest
import shapely
from shapely import box

import napari_panda as panda
from napari_panda.export.geojson import read_geojson, to_geojson
from napari_panda.export.report import case_report, slide_report
from napari_panda.export.table import write_worklist
from napari_panda.review.worklist import summarise
from tests.helpers import painted_result, strips

REVIEWER = panda.Reviewer("<i>first</i>")
SQUARE = {"type": "Polygon", "coordinates": [[[100, 100], [200, 100], [200, 200], [100, 200], [100, 100]]]}
BOW_TIE = {"type": "Polygon", "coordinates": [[[0, 0], [100, 100], [100, 0], [0, 100], [0, 0]]]}


@pytest.fixture
def review(slide_file):
    review = panda.open_review(slide_file(strips((64, 64, 1984, 320), size=(384, 2048)), mpp=2))
    review.set_result(painted_result(review.slide, lambda x, y: 3 * (x > 2000)))
    return review


@pytest.fixture
def imported(review, tmp_path):
    def read(content):
        (tmp_path / "a.geojson").write_text(content if isinstance(content, str) else json.dumps(content))
        return read_geojson(tmp_path / "a.geojson", review.slide)

    return read


def feature(classification, geometry=SQUARE, **fields):
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": classification}, **fields}


def test_a_report_is_self_contained_and_unreviewed_until_signed(review):
    before = slide_report(review)
    review.sign("4+3", REVIEWER, "<script>x</script>")
    after = slide_report(review)
    assert "Unreviewed" in before and "Unreviewed" not in after
    assert after.index("Gleason 4+3 (ISUP 3)") < after.index("ISUP grade 1")
    assert "<script>" not in after and "<i>" not in after and "not for diagnosis" in after and "painted" in after
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', after)} == {"data:image/"}


def test_a_blind_reviewers_reports_hold_no_prediction(review):
    blind = panda.Reviewer("second", blind=True)
    for page in (slide_report(review, blind), case_report("1", [review], blind)):
        assert not re.search(r"ISUP \d|3\+3|Cancer|painted", page)
    assert not blind.has_seen(review.slide.fingerprint)


def test_an_ungraded_slide_has_a_report(slide_file):
    review = panda.open_review(slide_file(strips(size=(256, 256)), mpp=None))
    assert "No model has graded" in slide_report(review) and "Unreviewed" in case_report("1", [review])


def test_the_command_writes_reports_on_request(run, biopsy_path, tmp_path):
    assert not run("grade", biopsy_path, "--out", tmp_path, "--report")
    assert "Unreviewed" in (tmp_path / f"{biopsy_path.stem}.html").read_text(encoding="utf-8")


def test_regions_survive_a_round_trip_and_predictions_never_become_annotations(review, imported):
    review.add_region("cribriform", box(500, 100, 900, 700).difference(box(600, 200, 700, 300)), REVIEWER)
    exported = to_geojson(review.slide.mpp, review.result, review.regions)
    assert shapely.geometry.shape(exported["features"][-1]["geometry"]).bounds == pytest.approx((250, 50, 450, 350))
    regions, skipped = imported(exported)
    review.add_regions(regions, REVIEWER)
    ((finding, outline),) = review.regions.values()
    assert (finding, outline.area, dict(skipped)) == ("cribriform", pytest.approx(230_000), {"the model's own": 1})


def test_qupaths_own_files_are_imported(imported):
    features = [
        feature({"name": "Gleason 4", "colorRGB": -3670016}, id="PathAnnotationObject"),
        feature({"names": ["G3"], "color": [1, 2, 3]}, BOW_TIE, id="PathAnnotationObject"),
        feature({"name": "Ignore*"}),
        feature({"name": "Tumor"}),
        feature({"name": "Gleason 3+4"}),
        feature(None),
        feature({"name": "PNI"}, {"type": "Point", "coordinates": [5, 5]}),
    ]
    regions, skipped = imported(features)
    assert [(finding, round(area.area)) for finding, area in regions.values()] == [
        ("4", 40_000),
        ("3", 20_000),
        ("excluded", 40_000),
    ]
    assert skipped.total() == 4 and "class “Tumor”" in skipped
    assert imported(features[0])[0].keys() < regions.keys()


@pytest.mark.parametrize(
    "content", ["{", "[1]", '{"a": 1}', [feature({"name": "G3"}, shapely.geometry.mapping(box(9000, 0, 9100, 50)))]]
)
def test_other_files_are_refused(imported, content):
    with pytest.raises(panda.ReviewError, match=r"a\.geojson cannot be imported"):
        imported(content)


def test_the_worklists_table_keeps_model_and_verdict_apart(review, tmp_path):
    review.sign("asap", REVIEWER, "=1+1")
    write_worklist(tmp_path / "a.csv", [summarise(review)], {review.slide.path: "7"})
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert [row[name] for name in ("isup_grade", "verdict", "verdict_isup", "comment", "case")] == [
        "1",
        "asap",
        "",
        "'=1+1",
        "7",
    ]
