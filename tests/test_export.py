import csv
import gzip
import json
import re
import zipfile

import pytest
import shapely
from shapely import box

import napari_panda as panda
from napari_panda.export.geojson import to_geojson
from napari_panda.export.qupath_import import read_geojson
from napari_panda.export.report import case_report, slide_report
from napari_panda.export.table import write_worklist
from napari_panda.results.outcome import Outcome
from napari_panda.review.worklist import summarise
from tests.helpers import BAG, always, painted_result, strips, write_model
from tests.slide_files import tinted

REVIEWER = panda.Reviewer("<i>first</i>")
SQUARE = {"type": "Polygon", "coordinates": [[[100, 100], [200, 100], [200, 200], [100, 200], [100, 100]]]}
BOW_TIE = {"type": "Polygon", "coordinates": [[[0, 0], [100, 100], [100, 0], [0, 100], [0, 0]]]}


@pytest.fixture
def review(slide_file):
    review = panda.open_review(slide_file(strips((64, 64, 1984, 320), size=(384, 2048)), mpp=2))
    review.add_outcome(Outcome.of(painted_result(review.slide, lambda x, y: 3 * (x > 2000))))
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
        ("excluded", 40_000),
        ("3", 20_000),
    ]
    assert skipped.total() == 4 and "class “Tumor”" in skipped
    assert imported(features[0])[0].keys() < regions.keys()


@pytest.mark.parametrize("order", [1, -1])
def test_a_small_region_lies_on_one_that_encloses_it(review, imported, order):
    whole = shapely.geometry.mapping(box(0, 0, 2048, 384))
    regions, _ = imported([feature({"name": "Gleason 4"}), feature({"name": "Benign"}, whole)][::order])
    review.add_regions(regions, REVIEWER)
    assert review.measurement.score == "4+4"


def test_a_region_that_was_drawn_over_stays_covered_through_qupath(review, imported):
    review.add_region("5", box(500, 200, 700, 400), REVIEWER)
    review.add_region("benign", box(0, 0, 4096, 768), REVIEWER)
    regions, _ = imported(to_geojson(review.slide.mpp, None, review.regions))
    assert [finding for finding, _ in regions.values()] == ["benign"]


@pytest.mark.parametrize(
    ("classification", "findings"),
    [
        ({"names": ["Tumor", "Gleason 4"]}, ["4"]),
        ({"name": "Tumor: Gleason pattern 5"}, ["5"]),
        ({"name": "Gleason 4+4"}, ["4"]),
        ({"name": "GS 3 + 3 = 6"}, ["3"]),
        ({"name": "Gleason 4: Cribriform"}, ["cribriform"]),
        ({"name": "Gleason 4: PNI"}, ["4", "perineural"]),
        ({"name": "Gleason 4+3"}, []),
        ({"name": "Tumor: 3+"}, []),
        ({"name": "Benign: Gleason 3"}, []),
        ({"name": "Grade group 4"}, []),
    ],
)
def test_derived_classes_and_pure_scores(imported, classification, findings):
    assert [finding for finding, _ in imported([feature(classification)])[0].values()] == findings


def test_detections_are_not_corrections(imported):
    cell, tile, old = (feature({"name": "Gleason 5"}) for _ in range(3))
    cell["properties"]["objectType"], tile["properties"]["object_type"], old["id"] = "cell", "tile", "PathCellObject"
    assert imported([cell, tile, old]) == ({}, {"cells and other detections": 3})


def test_compressed_exports_are_imported(review, imported, tmp_path):
    text = json.dumps([feature({"name": "G4"})])
    (tmp_path / "a.geojson.GZ").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    for name in ("a.geojson.GZ", "a.zip"):
        assert read_geojson(tmp_path / name, review.slide) == imported(text)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(text.encode())[:30])
    with pytest.raises(panda.ReviewError, match="cannot be imported"):
        read_geojson(tmp_path / "cut.gz", review.slide)


def test_tissue_that_was_left_out_is_told_in_every_table_and_report(run, biopsy, slide_file, tmp_path):
    image = biopsy.image.copy()
    image[:, 1000:1300] = tinted(image[:, 1000:1300], (64, 166, 140))
    path, model = slide_file(image), write_model(tmp_path / "m", BAG, change=always(2))
    assert not run("grade", path, "--out", tmp_path / "out", "--report", "--model", model)
    with panda.open_review(path) as review:
        review.add_outcome(Outcome.of(panda.grade(review.slide, panda.load_model(model))))
        write_worklist(tmp_path / "worklist.csv", [summarise(review)], {path: "1"})
        texts = [slide_report(review), case_report("1", [review])]
    texts += [(tmp_path / name).read_text("utf-8") for name in ("worklist.csv", "out/grades.csv", "out/slide.html")]
    assert all("is obscured, and was not graded. It could change the grade." in text for text in texts)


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
