import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import box

import napari_panda as panda
from napari_panda.results.outcome import Outcome
from napari_panda.review import review_store as store
from napari_panda.review.entries import Draft, Entry, merged
from napari_panda.review.out_folders import gather_results_below
from napari_panda.review.worklist import cases_by_folder, cases_by_table, summarise_case, summary_of
from tests.helpers import painted_result, strips

FIRST, SECOND = panda.Reviewer("first"), panda.Reviewer("second")
AREA = box(500, 100, 900, 700)


@pytest.fixture
def path(slide_file):
    return slide_file(strips((64, 64, 1984, 320), size=(384, 2048)), mpp=2, name="in/slide.tiff")


@pytest.fixture
def review(path):
    review = panda.open_review(path)
    review.add_outcome(Outcome.of(painted_result(review.slide, lambda x, y: 3 * (x > 2000))))
    return review


def findings(path):
    return sorted(finding for finding, _ in panda.open_review(path).regions.values())


def beside(path, kind="review"):
    return next((path.parent / store.BESIDE).glob("*.review.json" if kind == "review" else "results/*/*.npz"))


def test_everything_is_restored_after_a_move_and_the_slide_is_untouched(review, path, tmp_path):
    content = path.read_bytes()
    review.add_region("4", AREA, FIRST)
    review.set_cores(review.cores, confirmed=True)
    review.sign("3+4", FIRST, "ünï <b>")
    again = panda.open_review(shutil.move(path, tmp_path / "renamed.tiff"))
    assert again.slide.path.read_bytes() == content
    assert (again.answer, again.verdicts, again.cores_confirmed) == (review.answer, review.verdicts, True)
    assert again.measurement.cores[0].tumour_mm == pytest.approx(review.measurement.cores[0].tumour_mm, rel=0.01)
    assert (again.measurement.score, again.result.map_score, again.core_answer(again.cores[0])) == (
        "3+4",
        "3+3",
        again.answer,
    )


def test_a_colleague_sees_the_review_that_lies_beside_the_slide(review, path, home):
    review.sign("asap", FIRST)
    shutil.rmtree(home)
    again = panda.open_review(path)
    assert (again.verdicts[0].finding, again.verdicts[0].isup, again.answer.isup) == ("asap", None, 1)


def test_a_review_never_attaches_to_another_slide_of_that_name(review, path, slide_file):
    review.sign("3+3", FIRST)
    slide_file(strips((64, 64, 1984, 321), size=(384, 2048)), mpp=2, name="in/slide.tiff")
    other = panda.open_review(path)
    assert (other.verdicts, other.result) == ([], None)
    with pytest.raises(panda.RefusedError):
        other.add_outcome(Outcome.of(review.result))


def test_regrading_keeps_annotations_and_a_new_spacing_keeps_them_on_their_tissue(review, path):
    review.add_region("5", AREA, FIRST)
    review.add_outcome(Outcome.of(painted_result(review.slide, lambda x, y: 0 * x)))
    assert (review.measurement.score, review.disagrees) == ("5+5", True)
    review.set_spacing(1.0)
    again = panda.open_review(path)
    assert (again.slide.mpp, again.result) == (1.0, None)
    assert next(iter(again.regions.values()))[1].bounds == pytest.approx(np.array(AREA.bounds) / 2)


def test_undo_and_redo_are_saved_too(review, path):
    review.add_region("4", AREA, FIRST)
    review.add_region("5", AREA, FIRST)
    review.erase(next(iter(review.regions)))
    review.journal.undo()
    assert review.measurement.score == "3+5"  # the erased region is back underneath
    review.journal.undo()
    assert findings(path) == ["4"]
    review.journal.redo()
    assert findings(path) == ["4", "5"]


def test_two_windows_lose_nothing(review, path):
    other = panda.open_review(path)
    review.add_region("3", AREA, FIRST)
    other.add_region("4", AREA, SECOND)
    review.sign("3+4", FIRST)
    other.sign("4+3", SECOND)
    assert findings(path) == ["3", "4"]
    assert [verdict.reviewer for verdict in panda.open_review(path).verdicts] == ["second", "first"]


ENTRIES = st.dictionaries(
    st.sampled_from("abc"),
    st.builds(Entry, written_ns=st.integers(0, 3), value=st.none() | st.builds(Draft, comment=st.sampled_from("xy"))),
)


@settings(derandomize=True)
@given(ENTRIES, ENTRIES, ENTRIES)
def test_copies_merge_alike_in_any_order(a, b, c):
    assert merged(a, b, c) == merged(c, merged(b, a), a)


WRITER = """
import sys, shapely, napari_panda as panda
review = panda.open_review(sys.argv[1])
for number in range(999):
    review.add_regions({sys.argv[2] + str(number): ("3", shapely.box(0, 0, 9, 9))}, panda.Reviewer("a"))
    print(sys.argv[2] + str(number), flush=True)
"""


def test_processes_killed_while_saving_lose_nothing_that_they_had_saved(path):
    command = [sys.executable, "-c", WRITER, path]
    writers = [subprocess.Popen([*command, name], stdout=subprocess.PIPE, text=True) for name in "ab"]
    saved = [writer.stdout.readline().strip() for _ in range(15) for writer in writers]
    for writer in writers:
        writer.kill()
        saved += writer.communicate()[0].split()
    again = panda.open_review(path)
    assert set(saved) <= set(again.regions) and not again.warnings


@pytest.mark.parametrize(
    "damage", [b"", b'{"format_version": 2, "sl', b"[]", b'{"format_version": 2, "entries": 3}', b"\xff\x00"]
)
def test_a_damaged_file_is_kept_and_the_other_copy_serves(review, path, damage):
    review.add_region("4", AREA, FIRST)
    for kind in ("review", "result"):
        beside(path, kind).write_bytes(damage)
    again = panda.open_review(path)
    assert again.measurement.score == "3+4" and again.warnings
    again.add_region("5", AREA, FIRST)
    assert len(json.loads(beside(path).read_bytes())["entries"]) == 2
    assert next(beside(path).parent.glob("*.damaged-*")).read_bytes() == damage


def test_a_newer_format_is_never_written_over(review, path):
    review.add_region("4", AREA, FIRST)
    beside(path).write_text('{"format_version": 3}')
    again = panda.open_review(path)
    with pytest.raises(panda.ReviewError, match="newer napari-panda"):
        again.sign("3+3", FIRST)
    assert beside(path).read_text() == '{"format_version": 3}' and again.warnings


def test_a_full_disk_keeps_what_was_saved_and_the_next_change_catches_up(review, path, monkeypatch):
    def half_written(file, content, write=Path.write_bytes):
        write(file, content[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    review.add_region("3", AREA, FIRST)
    with monkeypatch.context() as patch, pytest.raises(panda.ReviewError, match="No space left"):
        patch.setattr(Path, "write_bytes", half_written)
        review.add_region("4", AREA, FIRST)
    assert (findings(path), review.journal.unsaved) == (["3"], True)
    review.add_region("5", AREA, FIRST)
    assert (findings(path), review.journal.unsaved) == (["3", "4", "5"], False)


def test_where_nothing_can_be_written_beside_the_slide_the_user_has_two_copies(path, home):
    (path.parent / store.BESIDE).touch()  # a file in the folder's place stops even an administrator
    panda.open_review(path).add_region("4", AREA, FIRST)
    first, _ = home.rglob("*.review.json")
    first.write_text("{")
    assert findings(path) == ["4"]


def test_a_verdict_is_blind_only_if_nothing_predicted_was_seen_before(review):
    blind, peeker = panda.Reviewer("first", blind=True), panda.Reviewer("second", blind=True)
    SECOND.note_seen(review.slide.fingerprint)
    review.sign("3+4", peeker)
    hidden = summary_of(review.slide.path).seen_by(blind)
    assert (hidden.answer, hidden.cores, hidden.verdicts, hidden.graded) == (None, None, (), True)
    review.sign("3+3", blind)
    assert [verdict.blind for verdict in review.verdicts] == [True, False]
    assert summary_of(review.slide.path).seen_by(blind).answer == review.answer
    review.sign("4+3", blind)
    assert (review.verdict_of(blind).finding, review.verdict_of(blind).blind) == ("4+3", False)


def test_a_cases_positive_cores_follow_the_verdicts(review, path):
    unsigned = summary_of(path)
    review.sign("hgpin", FIRST)
    no_cancer = summary_of(path)
    review.sign("4+3", FIRST)
    case = summarise_case([unsigned, no_cancer, summary_of(path)])
    assert (case.positive_cores, case.cores, case.provisional, case.signed) == (2, 3, True, 2)
    assert (case.highest_signed, case.highest_predicted) == (3, 1)


def test_cases_come_from_folders_or_a_table(tmp_path):
    paths = [Path("/a/1/x.svs"), Path("/a/2/x.svs"), Path("/b/1/Y.svs"), Path("/b/1/z.svs")]
    assert len(set(cases_by_folder(paths).values())) == 3
    (tmp_path / "cases.csv").write_text("Our cases\n\nSlide;Case no\n1/x;7\n2\\x.svs;8\ny.SVS;7\n")
    cases, problems = cases_by_table(paths, tmp_path / "cases.csv")
    assert list(cases.values()) == ["7", "8", "7", "(1/z.svs)"] and len(problems) == 1


def test_results_of_the_command_line_are_found(run, biopsy_path, tmp_path, home):
    path = Path(shutil.copy(biopsy_path, tmp_path))
    run("grade", path, "--out", tmp_path / "out")
    assert summary_of(path).answer and not (tmp_path / store.BESIDE).exists()
    shutil.rmtree(home)  # as if it had been graded on another computer
    assert not summary_of(path).graded
    gather_results_below(tmp_path)
    assert panda.open_review(path).result.provenance.model == "bundled"


def test_a_file_that_is_out_of_reach_for_a_moment_is_not_taken_for_damaged(review, path, monkeypatch):
    review.add_region("3", AREA, FIRST)
    shared, read = beside(path), Path.read_bytes

    def flaky(file):
        if file == shared:
            raise OSError(errno.EIO, "Input/output error")
        return read(file)

    content = shared.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", flaky)
        review.add_region("4", AREA, FIRST)
    assert (shared.read_bytes(), findings(path)) == (content, ["3", "4"])
