"""A grading as JSON."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from napari_panda.grading.result import Grading

RECORD_VERSION = 1


def grading_record(result: Grading) -> dict[str, Any]:
    tiles = result.tiles
    columns = {"tissue": tiles.tissue, "patterns": tiles.patterns, "grades": tiles.grades}
    return {
        "distribution": result.distribution,
        "members": result.members,
        "curve": result.curve,
        "close_call": result.close_call,
        "tissue_seen": result.tissue_seen,
        "notes": result.notes,
        "cores": [asdict(core) for core in result.cores],
        "provenance": asdict(result.provenance) | {"napari_panda": version("napari-panda")},
        "tiles": {"grid": asdict(tiles.grid), "cells": tiles.cells.tolist()}
        | {name: None if part is None else np.round(part.astype(float), 4).tolist() for name, part in columns.items()},
    }
