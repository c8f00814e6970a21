import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real slides and tables, which the repository does not carry."""
    folder = os.environ.get("NAPARI_PANDA_DATA")
    if not folder:
        pytest.skip("NAPARI_PANDA_DATA is not set")
    return Path(folder)
