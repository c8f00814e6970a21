import sys

import pytest

from napari_panda.synthetic import write_cohort


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """24 small synthetic slides in PANDA's layout, with masks."""
    folder = tmp_path_factory.mktemp("cohort") / "data"
    write_cohort(folder, slides=24, seed=5, length_mm=0.8, width_mm=0.3, mpp=2.0)
    return folder


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def command():
    """Run `python -m training` in this process, and return its exit code or error message."""

    def run(*arguments):
        from training.cli import main

        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["training", *map(str, arguments)])
            main()
        return ended.value.code

    return run
