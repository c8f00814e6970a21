"""An outcome as one .npz file, and back: a JSON header, and the maps as arrays."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, create_model

from napari_panda.errors import ReviewError
from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.result import GradePrediction, Grading, Provenance
from napari_panda.grading.tile_scores import SCORES, TileScores
from napari_panda.models.distributions import PATTERNS
from napari_panda.results.outcome import Outcome
from napari_panda.tissue.cores import Core, Specimen
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import Area, TissueMask
from napari_panda.tissue.outline import stored_area

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2**29
WHOLE_NUMBERS = {"cells": "i4", "assigned": "i1"}
DAMAGE = (ValueError, LookupError, TypeError, EOFError, MemoryError, NotImplementedError, RuntimeError)


class _Core(BaseModel):
    outline: str
    level_group: int | None = None
    answer: GradePrediction | None


class _Map(BaseModel):
    grid: Grid


class _Result(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    provenance: Provenance
    specimen: Specimen
    cores: list[_Core]
    tiles: _Map
    mask: _Map


_FIELDS: dict[str, Any] = {field.name: (field.type, ...) for field in fields(Outcome) if field.name != "grading"}
_Header = create_model("Header", __config__=ConfigDict(allow_inf_nan=False), **_FIELDS)


def header_of(outcome: Outcome) -> dict[str, Any]:
    """Everything but the arrays, ready for JSON."""
    header = {"format_version": FORMAT_VERSION, "napari_panda": version("napari-panda")}
    header |= {name: value for name, value in asdict(outcome.without_maps()).items() if name in _FIELDS}
    if result := outcome.grading:
        cores = [
            {
                "outline": shapely.to_wkt(core.outline, 2),
                "level_group": core.level_group,
                "answer": answer and asdict(answer),
                "measured": asdict(sizes),
            }
            for core, answer, sizes in zip(result.cores, result.core_answers, result.measurement.cores, strict=True)
        ]
        header["result"] = {
            "provenance": asdict(result.provenance),
            "specimen": result.specimen,
            "cores": cores,
            "tiles": {"grid": asdict(result.tiles.grid)},
            "mask": {"grid": asdict(result.mask.grid)},
        }
    return header


def pack(outcome: Outcome) -> bytes:
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header_of(outcome)).encode(), np.uint8)}
    if result := outcome.grading:
        arrays["mask"] = result.mask.areas
        arrays |= {name: part.astype(WHOLE_NUMBERS.get(name, "f4")) for name, part in result.tiles.columns.items()}
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def unpack(content: bytes, with_maps: bool = True) -> Outcome:
    """Raises ValueError if it is damaged, and ReviewError if a newer napari-panda wrote it."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, np.load(io.BytesIO(content)) as arrays:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it is too large")
            return from_header(json.loads(arrays["header"].tobytes()), arrays if with_maps else None)
    except (*DAMAGE, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error


def from_header(header: Mapping[str, Any], arrays: Mapping[str, NDArray] | None = None) -> Outcome:
    """Raises one of DAMAGE if it is damaged."""
    if header["format_version"] > FORMAT_VERSION:
        raise ReviewError("A result was saved by a newer napari-panda. Update this one to use it.")
    outcome = Outcome(**dict(_Header.model_validate(header)))
    names = outcome.id, outcome.key.slide or "0", outcome.key.region or "0"  # files are named by them
    if not all(name.isalnum() for name in names) or outcome.totals.map_score not in (None, *ISUP_OF_SCORE):
        raise ValueError("a name or a score in it is impossible")
    if arrays is None or "result" not in header:
        return outcome
    return replace(
        outcome, grading=to_grading(header["result"], arrays, outcome.prediction, outcome.remarks, outcome.warning)
    )


def to_grading(
    described: Mapping[str, Any],
    arrays: Mapping[str, NDArray],
    prediction: GradePrediction | None,
    remarks: tuple[str, ...],
    warning: str = "",
) -> Grading:
    result = _Result.model_validate(described)
    tile_grid, mask_grid = result.tiles.grid, result.mask.grid
    cells = arrays["cells"].astype(np.intp).reshape(-1, 2)
    columns = [
        arrays[name].astype(float).reshape(len(cells), *width) if name in arrays else None
        for name, width in zip(SCORES, ([4], [6], []), strict=True)
    ]
    tiles = TileScores(tile_grid, cells, arrays["tissue"].astype(np.float32).reshape(len(cells)), *columns)
    if "assigned" in arrays:
        if not np.isin(arrays["assigned"], PATTERNS).all():
            raise ValueError("a pattern is impossible")
        tiles = replace(tiles, assigned=arrays["assigned"].astype(np.int8).reshape(len(cells)))
    areas = arrays["mask"].astype(np.uint8, copy=False).reshape(mask_grid.shape)
    covered = np.divide(tile_grid.size_um, np.add(mask_grid.size_um, 3 * tile_grid.cell_um))
    if not (len(cells) and mask_grid.cell_um > 1 and tile_grid.cell_um > 1 and covered.max() <= 1):
        raise ValueError("the tiles do not fit the mask")
    if areas.max() > max(Area) or not (areas == Area.TISSUE).any():
        raise ValueError("the mask's values are wrong")
    if not all(math.isfinite(part.sum()) for part in tiles.columns.values()):
        raise ValueError("a score is not a number")
    np.ravel_multi_index(tuple(cells.T), tile_grid.shape)  # raises for a cell outside the grid
    cores = tuple(Core(stored_area(core.outline), level_group=core.level_group) for core in result.cores)
    answers, mask = tuple(core.answer for core in result.cores), TissueMask(mask_grid, areas)
    return Grading(prediction, result.specimen, tiles, cores, answers, mask, remarks, result.provenance, warning)
