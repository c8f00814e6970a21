"""A Grading as JSON, and back."""

import base64
import io
import json
import math
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import shapely
from PIL import Image
from PIL.PngImagePlugin import PngImageFile
from pydantic import TypeAdapter
from shapely.errors import ShapelyError

from napari_panda.grading.result import GradePrediction, Grading, Provenance
from napari_panda.grading.tile_scores import SCORES, TileScores
from napari_panda.slides.source import MAX_PIXELS_AT_ONCE
from napari_panda.tissue.cores import Core, Specimen
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import Area, TissueMask

RECORD_VERSION = 1
_Plain = TypeAdapter(
    tuple[GradePrediction | None, Specimen, tuple[GradePrediction | None, ...], tuple[str, ...], Provenance, Grid, Grid]
)


def to_record(result: Grading) -> dict[str, Any]:
    tiles, mask = result.tiles, io.BytesIO()
    Image.fromarray(result.mask.areas).save(mask, "PNG", compress_level=2)
    columns = {name: getattr(tiles, name) for name in ("tissue", *SCORES)}
    return {
        "napari_panda": version("napari-panda"),
        "provenance": asdict(result.provenance),
        "specimen": result.specimen,
        "opinion": result.prediction and asdict(result.prediction),
        "notes": result.remarks,
        "warning": result.warning,
        "cores": [
            {
                "outline": shapely.to_wkt(core.outline, 2),
                "level_group": core.level_group,
                "answer": answer and asdict(answer),
                "measured": asdict(sizes),
            }
            for core, answer, sizes in zip(result.cores, result.core_answers, result.measurement.cores, strict=True)
        ],
        "tiles": {"grid": asdict(tiles.grid), "cells": tiles.cells.tolist()}
        | {name: None if part is None else np.round(part.astype(float), 6).tolist() for name, part in columns.items()},
        "mask": {"grid": asdict(result.mask.grid), "png": base64.b64encode(mask.getvalue()).decode()},
    }


def stored_text(result: Grading) -> str:
    """The result's file. It stays with the result, so that a worker can make it for a window that must not wait."""
    if "stored_text" not in vars(result):
        vars(result)["stored_text"] = json.dumps({"format_version": RECORD_VERSION, "result": to_record(result)})
    return vars(result)["stored_text"]


def from_record(record: dict[str, Any]) -> Grading:
    """Raises ValueError if the record is damaged."""
    try:
        tiles, mask, cores = record["tiles"], record["mask"], record["cores"]
        plain = record["opinion"], record["specimen"], [core["answer"] for core in cores], record["notes"]
        prediction, specimen, answers, notes, provenance, tile_grid, mask_grid = _Plain.validate_python(
            (*plain, record["provenance"], tiles["grid"], mask["grid"])
        )
        cells = np.array(tiles["cells"], np.intp).reshape(-1, 2)
        columns = (
            None if tiles[name] is None else np.array(tiles[name], float).reshape(len(cells), *width)
            for name, width in zip(SCORES, ([4], [6], []), strict=True)
        )
        scores = TileScores(tile_grid, cells, np.array(tiles["tissue"], np.float32).reshape(len(cells)), *columns)
        picture = PngImageFile(io.BytesIO(base64.b64decode(mask["png"])))
        if picture.size != mask_grid.shape[::-1] or math.prod(picture.size) > MAX_PIXELS_AT_ONCE:
            raise ValueError("the mask's size is wrong")
        areas = np.array(picture, np.uint8).reshape(mask_grid.shape)
        covered = np.divide(tile_grid.size_um, np.add(mask_grid.size_um, 3 * tile_grid.cell_um))
        if not (len(cells) and mask_grid.cell_um > 1 and tile_grid.cell_um > 1 and covered.max() <= 1):
            raise ValueError("the tiles do not fit the mask")
        if areas.max() > max(Area) or not (areas == Area.TISSUE).any():
            raise ValueError("the mask's values are wrong")
        np.ravel_multi_index(tuple(cells.T), tile_grid.shape)  # raises for a cell outside the grid
        found = tuple(Core(shapely.from_wkt(core["outline"]), level_group=core.get("level_group")) for core in cores)
    except (KeyError, TypeError, OSError, SyntaxError, Image.DecompressionBombError, ShapelyError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error
    return Grading(
        prediction,
        specimen,
        scores,
        found,
        answers,
        TissueMask(mask_grid, areas),
        notes,
        provenance,
        record.get("warning", ""),
    )
