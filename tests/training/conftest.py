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
