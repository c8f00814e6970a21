"""A Grading as JSON, and back."""

import base64
import io
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import shapely
from PIL import Image
from pydantic import TypeAdapter

from napari_panda.grading.result import Answer, Grading, Provenance
from napari_panda.grading.tile_scores import TileScores
from napari_panda.tissue.cores import Core, Specimen
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import TissueMask

RECORD_VERSION = 1
_Plain = TypeAdapter(tuple[Answer | None, Specimen, tuple[Answer | None, ...], tuple[str, ...], Provenance, Grid, Grid])


def to_record(result: Grading) -> dict[str, Any]:
    tiles, mask = result.tiles, io.BytesIO()
    Image.fromarray(result.mask.areas).save(mask, "PNG")
    columns = {"tissue": tiles.tissue, "patterns": tiles.patterns, "grades": tiles.grades}
    return {
        "napari_panda": version("napari-panda"),
        "provenance": asdict(result.provenance),
        "specimen": result.specimen,
        "opinion": result.opinion and asdict(result.opinion),
        "notes": result.notes,
        "cores": [
            {"outline": shapely.to_wkt(core.outline, 2), "answer": answer and asdict(answer), "measured": asdict(sizes)}
            for core, answer, sizes in zip(result.cores, result.core_answers, result.measurement.cores, strict=True)
        ],
        "tiles": {"grid": asdict(tiles.grid), "cells": tiles.cells.tolist()}
        | {name: None if part is None else np.round(part.astype(float), 6).tolist() for name, part in columns.items()},
        "mask": {"grid": asdict(result.mask.grid), "png": base64.b64encode(mask.getvalue()).decode()},
    }


def from_record(record: dict[str, Any]) -> Grading:
    """Raises ValueError if the record is damaged."""
    try:
        tiles, mask, cores = record["tiles"], record["mask"], record["cores"]
        plain = record["opinion"], record["specimen"], [core["answer"] for core in cores], record["notes"]
        opinion, specimen, answers, notes, provenance, tile_grid, mask_grid = _Plain.validate_python(
            (*plain, record["provenance"], tiles["grid"], mask["grid"])
        )
        cells = np.array(tiles["cells"], np.intp).reshape(-1, 2)
        patterns, grades = (
            None if tiles[name] is None else np.array(tiles[name], float).reshape(len(cells), width)
            for name, width in (("patterns", 4), ("grades", 6))
        )
        scores = TileScores(
            tile_grid, cells, np.array(tiles["tissue"], np.float32).reshape(len(cells)), patterns, grades
        )
        areas = np.array(Image.open(io.BytesIO(base64.b64decode(mask["png"])), formats=["PNG"])).reshape(
            mask_grid.shape
        )
        np.ravel_multi_index(tuple(cells.T), tile_grid.shape)  # raises for a cell outside the grid
        found = tuple(Core(shapely.from_wkt(core["outline"])) for core in cores)
    except (KeyError, TypeError, OSError, SyntaxError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error
    return Grading(opinion, specimen, scores, found, answers, TissueMask(mask_grid, areas), notes, provenance)
