import json
import shutil
import sys

import numpy as np
import pytest
import shapely

import napari_panda as panda
from napari_panda.results.table import GRADE_COLUMNS
from tests.helpers import glass, table


@pytest.mark.parametrize("which", ["biopsy_path", "real_slide"])
def test_the_command_gives_the_librarys_answer(run, which, request, bundled, tmp_path):
    slide = request.getfixturevalue(which)
    assert run("grade", slide, "--out", tmp_path, "--device", "cpu") == 0
    result, row = panda.grade(panda.open_slide(slide), bundled), table(tmp_path)[slide.stem]
    assert tuple(row)[: len(GRADE_COLUMNS)] == GRADE_COLUMNS
    assert (row["status"], int(row["isup_grade"]), row["gleason_score"]) == ("graded", result.isup, result.gleason)
    assert [float(row[f"p_isup_{grade}"]) for grade in range(6)] == pytest.approx(result.distribution, abs=1e-5)
    record = json.loads((tmp_path / f"{slide.stem}.json").read_bytes())
    assert (record["result"]["opinion"]["isup"], record["result"]["provenance"]["mpp"]) == (
        result.isup,
        result.provenance.mpp,
    )
    with np.load(tmp_path / record["arrays"]) as arrays:
        assert arrays["patterns"] == pytest.approx(result.tiles.patterns, abs=1e-5)
        assert np.array_equal(arrays["mask"], result.mask.areas)
    regions = shapely.from_geojson((tmp_path / f"{slide.stem}.geojson").read_bytes())
    centres = result.tiles.grid.centres(result.tiles.cells) / result.provenance.mpp
    inside = shapely.contains_xy(shapely.union_all(regions), *centres.T)
    assert inside.tolist() == ((result.tiles.pattern > 0) | result.tiles.to_check).tolist()


def test_each_slide_gets_its_own_row_and_a_bad_one_costs_no_other(run, biopsy_path, slide_file, tmp_path):
    blank = slide_file(glass(), name="in/a/x.tiff")
    slide_file(glass(), mpp=None, name="in/b/x.tiff")
    shutil.copy(biopsy_path, tmp_path / "in" / "=SUM(1).TIFF")
    blank.with_name("broken.svs").write_text("nothing")
    assert run("grade", tmp_path / "in", "--out", tmp_path / "out") == 1
    rows = table(tmp_path / "out")
    statuses = {"'=SUM(1)": "graded", "broken": "failed", "a/x.tiff": "refused", "b/x.tiff": "refused"}
    assert {name: row["status"] for name, row in rows.items()} == statuses
    assert [bool(row["isup_grade"] or row["p_isup_0"]) for row in rows.values()] == [True, False, False, False]
    assert [rows[name]["reason"] for name in statuses] == ["", "damaged", "no_tissue", "unknown_spacing"]
    assert "--default-mpp" in rows["b/x.tiff"]["message"]


def test_a_second_run_keeps_the_first_runs_results(run, biopsy_path, slide_file, tmp_path):
    run("grade", biopsy_path, "--out", tmp_path / "out")
    run("grade", slide_file(glass(), name=biopsy_path.name), "--out", tmp_path / "out")
    assert [row["status"] for row in table(tmp_path / "out").values()] == ["graded", "refused"]


def test_mistakes_get_a_message(run, biopsy_path, tmp_path):
    assert "No slides were found" in run("grade", tmp_path, "--out", tmp_path)
    assert "no model “x”" in run("grade", biopsy_path, "--out", tmp_path, "--model", "x")
    assert "not a slide's spacing" in run("grade", biopsy_path, "--out", tmp_path, "--mpp", "40")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_sample_is_graded_in_the_terminal(run, bundled, monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert not run()
    printed = capsys.readouterr().out
    answer = panda.grade(panda.open_slide(panda.sample_path()), bundled).answer
    assert answer.isup > 0 and f"Synthetic sample: ISUP grade {answer.isup} " in printed
    assert f"ISUP {answer.isup} {answer.distribution[answer.isup]:4.0%} #" in printed
    assert "no display" in printed and "not for diagnosis" in printed


@pytest.mark.parametrize("name", ["synthetic-biopsy.geojson", "synthetic-biopsy.json", "grades.csv"])
def test_files_that_are_not_results_are_never_replaced(run, biopsy_path, tmp_path, name):
    (tmp_path / name).write_text("{}")
    assert "would be replaced" in run("grade", biopsy_path, "--out", tmp_path)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize(("option", "shown"), [("--version", "napari-panda 0."), ("-h", "Grade prostate")])
def test_the_usual_options_are_not_taken_for_slides(run, capsys, option, shown):
    assert run(option) == 0 and shown in capsys.readouterr().out
