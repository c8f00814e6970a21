"""Finding results that `napari-panda grade` wrote into its own folders, perhaps on another computer."""

import os
from contextlib import suppress
from pathlib import Path

from napari_panda.results.store import ResultStore
from napari_panda.results.version_1 import read_version_1
from napari_panda.review.review_store import keep_results, own_results

TABLE, STORE = "grades.csv", "napari-panda-results"


def gather_results_below(top: Path) -> None:
    """Copies them into the user's own folder."""
    own = own_results()
    for name, folders, files in os.walk(top):
        folder = Path(name)
        if STORE in folders:
            keep_results(ResultStore(folder / STORE).files())
        elif TABLE in files:  # as release 0.1.0 left it
            for path in folder.rglob("*.json"):
                with suppress(OSError, ValueError):
                    if (outcome := read_version_1(path)) and not own.file_of(outcome).exists():
                        own.save(outcome)
        folders[:] = [name for name in folders if not name.startswith("napari-panda-") and not name.endswith(".zarr")]
