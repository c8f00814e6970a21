import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from napari_panda.batch import cohort
from napari_panda.batch.job import Options, grade_job
from napari_panda.models import model
from napari_panda.workers.pool import spread
from tests.helpers import BAG, PINK, always, glass, table, write_model


@pytest.fixture
def slides(slide_file):
    def write(number, name):
        image = glass()
        image[100:300, 100 : 400 + 16 * number] = PINK
        return slide_file(image, name=f"in/{name}")

    return [write(*pair) for pair in enumerate(["a/ü 1.TIFF", "b/ü 1.TIFF", "c.tiff", "d.tiff", "e.tiff", "f.tiff"])]


def crashing_on_d(job):
    if job.image_id == "d":
        os.abort()
    return grade_job(job)


def counting_loads(job):
    return grade_job(job).outcome.status, os.getpid(), model._cached.cache_info().misses


def test_only_what_changed_is_graded_again(run, slides, small_model, in_this_process, tmp_path):
    def again(*options):
        assert run("grade", tmp_path / "in", "--out", tmp_path / "out", "--model", small_model, *options) == 0
        return list(in_this_process)

    assert again() == list(table(tmp_path / "out")) == ["a/ü 1.TIFF", "b/ü 1.TIFF", "c", "d", "e", "f"]
    first = table(tmp_path / "out")
    assert (again(), table(tmp_path / "out")) == ([], first)
    os.utime(slides[2], (0, 0))
    (tmp_path / "out" / "e.geojson").unlink()
    assert again() == ["c", "e"]
    assert len(again("--mpp", "1.1")) == len(again("--mpp", "1.1", "--report")) == 6
    other = write_model(tmp_path / "other", BAG, change=always(4))
    assert len(again("--mpp", "1.1", "--report", "--model", other)) == 6
    assert {row["isup_grade"] for row in table(tmp_path / "out").values()} == {"4"}


def test_a_crash_costs_one_row_which_is_tried_again(run, slides, small_model, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(cohort, "grade_job", crashing_on_d)
    assert run("grade", *slides[2:5], "--out", tmp_path / "out", "--model", small_model) == 1
    assert [row["status"] for row in table(tmp_path / "out").values()] == ["graded", "failed", "graded"]
    assert [job.image_id for job in cohort.Cohort(slides[2:5], tmp_path / "out", Options(small_model)).waiting] == ["d"]


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_no_process_and_resumes(run, slides, small_model, in_this_process, tmp_path, name):
    arguments = ["grade", tmp_path / "in", "--out", tmp_path / "out", "--model", small_model]
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    command = [sys.executable, "-u", "-c", f"{heed}; from napari_panda.cli.main import main; main()", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        next(line for line in process.stdout if b"ISUP" in line)
        assert len(psutil.Process(process.pid).children()) == 1
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.stdout.read()  # it ends only once the child has ended too
    kept = [json.loads(path.read_bytes()) for path in (tmp_path / "out").rglob("[!.]*.json")]
    assert process.returncode and 1 <= len(kept) < 6
    assert run(*arguments) == 0
    assert 6 - len(kept) <= len(in_this_process) <= 5
    assert [row["status"] for row in table(tmp_path / "out").values()] == ["graded"] * 6


def test_a_cluster_loads_the_model_once_a_worker_and_outlives_one(slides, small_model, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    work = cohort.Cohort(slides, tmp_path / "out", Options(small_model))
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with closing(work.grade(cluster.scheduler_address)) as lines:
            next(lines)
            psutil.Process(cluster.workers[0].pid).kill()
            assert len(list(lines)) == 5
        jobs = [replace(job, store=tmp_path / "empty") for job in work.waiting]
        counts = [count for _, count in spread(counting_loads, jobs, scheduler=cluster.scheduler_address)]
    assert [row["status"] for row in table(tmp_path / "out").values()] == ["graded"] * 6
    assert {(status, loads) for status, _, loads in counts} == {("graded", 1)}
    assert len({process for _, process, _ in counts}) <= 2


def test_a_table_held_open_by_a_spreadsheet_does_not_stop_the_run(
    run, slides, small_model, in_this_process, tmp_path, monkeypatch
):
    def locked(draft, target, real=Path.replace):
        if target.name == "grades.csv":
            raise PermissionError(13, "Access is denied")
        return real(draft, target)

    monkeypatch.setattr(cohort, "TABLE_EVERY_S", 0)
    monkeypatch.setattr(Path, "replace", locked)
    assert "Close any program" in run("grade", *slides[2:], "--out", tmp_path / "out", "--model", small_model)
    assert len(list((tmp_path / "out").glob("*.json"))) == 4


def test_a_model_that_does_not_load_ends_the_run(run, slides, in_this_process, tmp_path):
    assert "not available" in run("grade", *slides, "--out", tmp_path / "out", "--device", "tpu")
    assert not list((tmp_path / "out").glob("*.json"))
