"""Several people, computers and clocks on one folder of slides."""

import errno
import json
import os
import shutil
import stat
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from shapely import box

import napari_panda as panda
from napari_panda.export.report import slide_report
from napari_panda.results.outcome import Outcome
from napari_panda.results.serialiser import pack, unpack
from napari_panda.review import slide_review
from napari_panda.review.review_store import BESIDE, share_waiting_work
from napari_panda.synthetic import write_slide
from tests.helpers import painted_result, strips

FIRST, SECOND = panda.Reviewer("first"), panda.Reviewer("second")
AREA = box(500, 100, 900, 700)
IMAGE = strips((64, 64, 1984, 320), size=(384, 2048))


def painted(review, pattern=3, version="0"):
    return Outcome.of(painted_result(review.slide, lambda x, y: pattern * (x > 2000), version=version))


@pytest.fixture
def path(slide_file):
    return slide_file(IMAGE, mpp=2, name="in/slide.tiff")


@pytest.fixture
def review(path):
    review = panda.open_review(path)
    review.add_outcome(painted(review))
    return review


@pytest.fixture
def share():
    """A folder that a group may write to. pytest's own folders are private."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        write_slide(path := Path(name) / "slides" / "a.tiff", IMAGE, 2)
        os.chown(path.parent, 0, 4000)
        path.parent.chmod(0o775)
        yield path


@contextmanager
def account(number, share, monkeypatch):
    groups, umask = os.getgroups(), os.umask(0o022)
    for variable in ("NAPARI_PANDA_HOME", "NAPARI_PANDA_CACHE"):
        monkeypatch.setenv(variable, str(share.parents[1] / f"home-{number}"))
    os.setgroups([4000])
    os.setresgid(number, number, 0)
    os.setresuid(number, number, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(groups)
        os.umask(umask)


needs_accounts = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs two accounts")


@needs_accounts
def test_two_accounts_with_umask_022_get_each_others_work(share, monkeypatch, review):
    review.sign("3+3", FIRST)  # loads all the code, which other accounts may not be able to read
    with panda.open_review(share) as shared:
        outcomes = [painted(shared, version=version) for version in "12"]
    for number, reviewer, outcome in zip((4001, 4002), (FIRST, SECOND), outcomes, strict=True):
        with account(number, share, monkeypatch), panda.open_review(share) as own:
            own.add_outcome(outcome)
            own.sign("3+4", reviewer)
            assert not own.store.is_unshared
    with account(4003, share, monkeypatch), panda.open_review(share) as third:
        assert ([verdict.reviewer for verdict in third.verdicts], len(third.results.all())) == (["second", "first"], 2)
    assert not (share.parent / BESIDE).stat().st_mode & stat.S_IWOTH


@needs_accounts
def test_a_folder_that_only_its_maker_can_write_is_mended_by_them(share, monkeypatch, review):
    review.sign("3+3", FIRST)
    with account(4001, share, monkeypatch):
        (share.parent / BESIDE).mkdir()
        (share.parent / BESIDE / ".lock").touch()
    with account(4002, share, monkeypatch):
        panda.open_review(share).sign("4+4", SECOND)
        assert share_waiting_work() == [share]
    with account(4001, share, monkeypatch):
        assert not panda.open_review(share).verdicts
    with account(4002, share, monkeypatch):
        assert share_waiting_work() == []
    with account(4001, share, monkeypatch):
        assert panda.open_review(share).verdicts[0].finding == "4+4"


def test_work_that_met_a_full_share_reaches_colleagues_later(path, home, monkeypatch):
    def full(file, content, write=Path.write_bytes):
        if BESIDE in file.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        (review := panda.open_review(path)).add_outcome(painted(review))
        review.sign("3+4", FIRST)
        assert panda.open_review(path).store.is_unshared and share_waiting_work() == [path]
    assert share_waiting_work() == []
    shutil.rmtree(home)
    colleagues = panda.open_review(path)
    assert colleagues.as_signed(colleagues.verdicts[0]).result.map_score == "3+3"


def test_opening_a_copy_writes_no_review_beside_it(review, path, tmp_path):
    review.sign("3+4", FIRST, "Not for the research set")
    (elsewhere := tmp_path / "research").mkdir()
    assert panda.open_review(shutil.copy(path, elsewhere)).verdicts and share_waiting_work() == []
    assert [file.name for file in elsewhere.iterdir()] == [path.name]


def test_order_follows_what_a_writer_had_seen_and_not_their_clock(review, path, monkeypatch):
    review.add_region("5", AREA, FIRST)
    review.sign("5+5", FIRST)

    class Behind(datetime):
        @classmethod
        def now(cls):
            return datetime.now() - timedelta(minutes=10)

    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() - 600 * 10**9)
    monkeypatch.setattr(slide_review, "datetime", Behind)
    other = panda.open_review(path)
    other.add_region("benign", AREA, SECOND)
    other.sign("3+3", FIRST)
    again = panda.open_review(path)
    assert (again.measurement.score, [verdict.finding for verdict in again.verdicts]) == ("3+3", ["3+3"])


BOW_TIE = "POLYGON ((0 0, 900 300, 900 0, 0 200, 0 0))"


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("verdict", lambda value: value.update(time="2026-01-02T03:04:05")),
        ("region", lambda value: value.update(drawn="2026-01-02T03:04:05")),
        ("region", lambda value: value.update(outline=BOW_TIE)),
        *(
            ("cores", lambda value, wkt=wkt: value["cores"][0].update(outline=wkt))
            for wkt in (BOW_TIE, "POLYGON EMPTY", "POINT (1 1)", "POLYGON ((0 0, 9 9, 0 0, 0 0))")
        ),
    ],
)
def test_an_impossible_entry_is_damage_and_costs_no_other(review, path, home, kind, spoil):
    review.add_region("4", AREA, FIRST)
    review.set_cores(review.cores, confirmed=True)
    review.sign("3+4", FIRST)
    shutil.rmtree(home)
    content = json.loads((file := next((path.parent / BESIDE).glob("*.review.json"))).read_bytes())
    spoil(next(e["value"] for e in content["entries"].values() if e["value"] and e["value"]["kind"] == kind))
    file.write_text(json.dumps(content))
    again = panda.open_review(path)
    kept = {"region": bool(again.regions), "cores": again.cores_confirmed, "verdict": bool(again.verdicts)}
    assert kept == {name: name != kind for name in kept} and "is damaged" in again.warnings[0]
    assert "not for diagnosis" in slide_report(again)
    again.sign("3+3", SECOND)
    assert json.loads(next(file.parent.glob("*.damaged-*")).read_bytes()) == content


@pytest.mark.parametrize("wkt", [BOW_TIE, "POLYGON EMPTY"])
def test_an_impossible_core_in_a_result_is_damage(review, path, home, wkt):
    shutil.rmtree(home)
    with np.load(file := next((path.parent / BESIDE).rglob("*.npz"))) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes())
    header["result"]["cores"][0]["outline"] = wkt
    np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    again = panda.open_review(path)
    assert again.result is None and "is damaged" in again.warnings[0]


def test_a_verdict_keeps_the_result_and_the_drawings_that_it_was_signed_on(review, path, home):
    review.add_region("4", AREA, FIRST)
    review.sign("3+4", FIRST)
    assert not review.changed_since(review.verdicts[0])
    review.erase(next(iter(review.regions)))
    review.add_outcome(painted(review, 5))  # the same model and spacing
    review.set_spacing(1.0)
    shutil.rmtree(home)
    again = panda.open_review(path)
    then = again.as_signed(again.verdicts[0])
    assert again.changed_since(again.verdicts[0]) and not again.regions
    assert (then.result.map_score, then.measurement.score, then.slide.mpp) == ("3+3", "3+4", 2)
    with pytest.raises(panda.ReviewError, match="cannot be changed"):
        then.add_region("5", AREA, FIRST)


def test_an_outcome_comes_back_from_its_file_as_it_was(review):
    outcome = painted(review)
    back = unpack(pack(outcome))
    assert (back, back.id, back.grading.provenance) == (outcome, outcome.id, outcome.grading.provenance)
    assert np.array_equal(back.grading.mask.areas, outcome.grading.mask.areas)
    assert back.grading.tiles.patterns == pytest.approx(outcome.grading.tiles.patterns)


def test_signing_what_is_no_verdict_gets_a_message(review):
    with pytest.raises(panda.ReviewError, match=r"a verdict is one of 0\+0"):
        review.sign("2+7", FIRST)
