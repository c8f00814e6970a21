import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

os.environ["OMP_NUM_THREADS"] = "1"  # before torch is imported: two processes share the tests

import training.cli
from napari_panda.cli import main as cli
from napari_panda.synthetic import draw_biopsy, write_slide

# Before napari is imported: neither its settings nor ours may touch the user's own.
HOME = tempfile.TemporaryDirectory()
for variable in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "NAPARI_PANDA_HOME"):
    os.environ[variable] = HOME.name
if "PYTEST_XDIST_WORKER" not in os.environ:  # the workers inherit it, and so share their conversions
    os.environ["NAPARI_PANDA_CACHE"] = HOME.name
os.environ["NAPARI_CONFIG"] = str(Path(HOME.name) / "napari.yaml")
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_unconfigure():
    HOME.cleanup()


def in_process(main, *arguments):
    """A command's exit code, or its error message."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["program", *map(str, arguments)])
        main()
    return ended.value.code


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Reviews follow a slide's content, so each test needs a data folder of its own."""
    monkeypatch.setenv("NAPARI_PANDA_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def run():
    """`napari-panda`"""
    return partial(in_process, cli.main)


@pytest.fixture(scope="session")
def command():
    """`python -m training`"""
    return partial(in_process, training.cli.main)


@pytest.fixture(scope="session")
def shared_data():
    """Real slides and tables, which the repository does not carry."""
    folder = os.environ.get("NAPARI_PANDA_DATA")
    if not folder:
        pytest.skip("NAPARI_PANDA_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def real_slide(shared_data):
    """Radboud, Gleason 4+3, as published."""
    return shared_data / "panda-mini" / "train_images" / "006f6aa35a78965c92fffd1fbd53a058.tiff"


@pytest.fixture(scope="session")
def biopsy():
    return draw_biopsy({4: 0.5}, seed=3, length_mm=2.5, width_mm=0.6)


@pytest.fixture(scope="session")
def biopsy_path(biopsy, tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "synthetic-biopsy.tiff"
    write_slide(path, biopsy.image, biopsy.mpp)
    return path


@pytest.fixture
def slide_file(tmp_path):
    def write(image, mpp=1.0, name="slide.tiff", lossless=True):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_slide(path, image, mpp, lossless=lossless)
        return path

    return write


@pytest.fixture(scope="session")
def bundled():
    from napari_panda import load_model

    return load_model("bundled", "cpu")


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """It calls everything ISUP 2."""
    from tests.helpers import BAG, always, write_model

    return str(write_model(tmp_path_factory.mktemp("models") / "small", BAG, change=always(2)))


@pytest.fixture
def in_this_process(monkeypatch):
    """The jobs that `grade` ran, without the second that a child takes to start."""
    ran = []

    def run_here(function, jobs, scheduler):
        ran[:] = [job.image_id for job in jobs]
        yield from ((job, function(job)) for job in jobs)

    monkeypatch.setattr("napari_panda.batch.cohort.spread", run_here)
    return ran
