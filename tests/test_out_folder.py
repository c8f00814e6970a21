"""Nothing that `napari-panda grade` has stored is lost, mixed up or stale."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import shapely
import zarr

import napari_panda as panda
from napari_panda.export.table import write_worklist
from napari_panda.models import model
from napari_panda.review.worklist import summary_of
from tests.helpers import BAG, always, strips, table, write_model
from tests.slide_files import write_zarr

SIGNER = panda.Reviewer("Signer's name")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")


def picture(number):
    return strips((100, 100, 400 + 32 * number, 300), size=(512, 768))


@pytest.fixture
def slide(slide_file):
    return lambda name, number=0, mpp=1.0: slide_file(picture(number), mpp, name)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def grade(run, small_model, in_this_process, out):
    return lambda *arguments: run("grade", "--model", small_model, "--out", out, *arguments)


def areas(out):
    return {name: float(row["tissue_mm2"]) for name, row in table(out).items()}


@pytest.mark.parametrize("second", ["patientB/A1.tiff", "patientA/A1.tiff"], ids=["elsewhere", "at the same path"])
def test_a_namesake_never_replaces_a_slide_that_has_moved_away(grade, slide, out, tmp_path, second):
    grade(slide("patientA/A1.tiff", 0))
    (before,) = areas(out).values()
    (tmp_path / "patientA").rename(tmp_path / "archive")
    assert grade(slide(second, 5)) == 0
    assert len(set(areas(out).values())) == 2 and before in areas(out).values()
    for name, row in table(out).items():
        record = json.loads((out / f"{name}.json").read_bytes())
        assert record["fingerprint"] == row["fingerprint"] and (out / record["arrays"]).exists()
        assert (out / f"{name}.geojson").exists()
    assert (areas(out)["A1"] == before) == (second == "patientB/A1.tiff")


def test_a_moved_folder_keeps_its_rows_and_is_not_graded_again(grade, slide, out, tmp_path, monkeypatch):
    grade(slide("in/a.tiff", 0), slide("in/b.tiff", 1))
    before = areas(out)
    monkeypatch.setattr(model, "cached_model", lambda *_: pytest.fail("it was graded again"))
    assert grade((tmp_path / "in").rename(tmp_path / "moved")) == 0
    assert areas(out) == before and all("moved" in row["path"] for row in table(out).values())


@pytest.mark.parametrize("how", ["absent", "garbled"])
def test_a_result_stays_while_its_slide_is_out_of_reach(grade, slide, out, capsys, how):
    grade(path := slide("a.tiff"))
    before, content = table(out), path.read_bytes()
    path.unlink() if how == "absent" else path.write_bytes(content[:40])
    assert grade(path) == 1 and "Its earlier result is kept" in capsys.readouterr().out
    assert table(out) == before and (out / "a.geojson").exists()
    path.write_bytes(content)
    assert grade(path) == 0 and table(out) == before


def test_two_commands_on_one_folder_give_all_rows(slide, out, small_model):
    start = [sys.executable, "-c", "from napari_panda.cli.main import main; main()", "grade", "--out", out]
    groups = [[slide(f"{name}{number}.tiff", number) for number in range(2)] for name in "ab"]
    runs = [subprocess.Popen([*start, "--model", small_model, *paths], stdout=subprocess.DEVNULL) for paths in groups]
    assert [one.wait() for one in runs] == [0, 0]
    assert sorted(table(out)) == ["a0", "a1", "b0", "b1"]


@linux_only
@pytest.mark.parametrize("stem", [b"M\xfcller", b"x" * 250, "é".encode() * 125], ids=["latin-1", "long", "long é"])
def test_any_file_name_is_graded_resumed_and_signed(grade, slide, out, in_this_process, stem):
    paths = [slide("a.tiff", n).rename(out.with_name(os.fsdecode(stem[:-2] + b"%02d.tif" % n))) for n in range(2)]
    assert grade(*paths, "--report") == 0 and len(set(areas(out).values())) == len(list(out.glob("*.html"))) == 2
    assert grade(*paths, "--report") == 0 and not in_this_process
    panda.open_review(paths[0]).sign("3+4", SIGNER)
    assert summary_of(paths[0]).verdicts[0].finding == "3+4" and summary_of(paths[0]).answer


def test_the_results_of_several_models_are_all_kept(grade, slide, out, tmp_path, small_model):
    grade(path := slide("a.tiff"))
    other = write_model(tmp_path / "other", BAG, change=always(4))
    grade(path, "--model", other)
    assert table(out)["a"]["isup_grade"] == "4" and len(list(out.rglob("*.npz"))) == 2
    assert [panda.open_review(path, name).answer.isup for name in (small_model, other)] == [2, 4]


def test_the_advice_on_a_missing_spacing_rescales_no_other_slide(grade, slide, out):
    paths = slide("in/stated.tiff", 0, 2.0), slide("in/bare.tiff", 1, None)
    assert grade(*paths) == 1
    before, advice = table(out)["stated"], table(out)["bare"]["message"]
    assert grade(*paths, next(word for word in advice.split() if word.startswith("--")).rstrip(","), "1.5") == 0
    assert table(out)["stated"] == before
    assert panda.open_review(paths[1]).result.provenance.mpp == 1.5


def test_an_override_is_noted_and_never_changes_a_review(grade, slide, out):
    grade(path := slide("a.tiff"))
    review = panda.open_review(path)
    review.add_region("4", shapely.box(120, 120, 200, 200), SIGNER)
    review.sign("3+4", SIGNER)
    grade(path, "--mpp", "2")
    assert "Graded at 2 µm per pixel, in place of the 1 that the file states." in table(out)["a"]["message"]
    again = panda.open_review(path)
    assert (again.slide.mpp, again.measurement) == (review.slide.mpp, review.measurement)
    assert [outcome.key.mpp for outcome in again.results.all()] == [2, 1]


def test_a_spacing_that_was_corrected_in_the_viewer_is_used(grade, slide, out):
    grade(path := slide("a.tiff"))
    before = areas(out)["a"]
    panda.open_review(path).set_spacing(2.0)
    assert grade(path) == 0 and areas(out)["a"] == pytest.approx(4 * before, rel=0.1)
    assert panda.open_review(path).result.provenance.mpp == 2


def test_a_spacing_that_was_corrected_in_a_zarrs_attributes_is_used(grade, out, tmp_path):
    grade(path := write_zarr(tmp_path / "a.zarr", [picture(0)], [1.0]))
    before, group = areas(out)["a"], zarr.open_group(path)
    group.attrs["multiscales"] = json.loads(json.dumps(group.attrs["multiscales"]).replace("1.0", "2.0"))
    assert grade(path) == 0 and areas(out) == {"a": pytest.approx(4 * before, rel=0.1)}


def test_the_commands_report_holds_only_the_models_result(grade, slide, out):
    review = panda.open_review(path := slide("a.tiff"))
    review.add_region("5", shapely.box(120, 120, 200, 200), SIGNER)
    review.sign("5+5", SIGNER, "A private remark")
    grade(path, "--report")
    page = (out / "a.html").read_text(encoding="utf-8")
    assert "ISUP grade 2" in page and not any(text in page for text in ("Signer", "private", "Drawn by"))


def test_both_tables_tell_alike_why_there_is_no_grade(grade, slide, slide_file, out, tmp_path):
    paths = [slide("good.tiff"), slide("bare.tiff", 1, None), slide_file(strips(size=(256, 256))), tmp_path / "cut.svs"]
    paths[-1].write_bytes(b"II*")
    grade(*paths)
    write_worklist(tmp_path / "list" / "grades.csv", list(map(summary_of, paths)), dict.fromkeys(paths, ""))
    ours, theirs = ([(row["status"], row["reason"]) for row in table(f).values()] for f in (out, tmp_path / "list"))
    assert (
        ours
        == theirs
        == [("graded", ""), ("refused", "unknown_spacing"), ("refused", "no_tissue"), ("failed", "damaged")]
    )


@linux_only
def test_escape_codes_stay_text(run, slide, out, tmp_path, capsys, in_this_process):
    codes = "\x1b]0;title\x07\x1b[2J\x9b31m"
    folder = write_model(tmp_path / "m", BAG, validation=f"Tried{codes}.", weaknesses=[codes], description=codes)
    (bad := tmp_path / f"b{codes}.svs").write_text("nothing")
    run("grade", slide(f"a{codes}.tiff"), bad, "--out", out, "--model", folder)
    run("models", "get", folder)
    run("models", "list")
    printed = capsys.readouterr().out + run("models", "use", codes) + (out / "grades.csv").read_text(encoding="utf-8")
    assert "title" in printed and not {"\x1b", "\x07", "\x9b"} & set(printed)


def test_a_copied_results_folder_opens_on_another_computer(grade, slide, out, home, in_this_process):
    grade(path := slide("a.tiff"))
    before = table(out)
    shutil.rmtree(home)
    assert grade(path) == 0 and not in_this_process and table(out) == before
