"""Reading the results of release 0.1.0, which held its maps in JSON and named slides by their files."""

import base64
import hashlib
import io
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from PIL.PngImagePlugin import PngImageFile
from pydantic import TypeAdapter

from napari_panda.grading.result import GradePrediction, Grading
from napari_panda.grading.tile_scores import SCORES
from napari_panda.results.outcome import Outcome
from napari_panda.results.serialiser import DAMAGE, MAX_UNPACKED_BYTES, to_grading
from napari_panda.slides.identity import Placement
from napari_panda.slides.regions import RegionsSource
from napari_panda.slides.slide import Slide

ONE_REGION = "This result covers only one of the slide's scan regions, so it could miss cancer."
_Said = TypeAdapter(tuple[GradePrediction | None, tuple[str, ...]])


def version_1_id(path: Path) -> str:
    """The id that the file's outcome gets, so that a file is converted only once."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_version_1(path: Path) -> Outcome | None:
    """None for a refused slide's file, which holds no result. Raises ValueError for a damaged one."""
    try:
        if path.stat().st_size > MAX_UNPACKED_BYTES:
            raise ValueError("it is too large")
        record = json.loads(path.read_bytes())
        if record["format_version"] != 1 or not (result := record.get("result")):
            return None
        arrays = {name: np.array(part) for name in ("cells", "tissue", *SCORES) if (part := result["tiles"][name])}
        picture = PngImageFile(io.BytesIO(base64.b64decode(result["mask"]["png"])))
        if math.prod(picture.size) > MAX_UNPACKED_BYTES or not result["provenance"]["slide"].isalnum():
            raise ValueError("its mask or its slide is impossible")
        arrays["mask"] = np.array(picture)
        grading = to_grading(result, arrays, *_Said.validate_python((result["opinion"], result["notes"])))
        return Outcome.of(grading, pipeline_version=1, id=version_1_id(path), made_ns=path.stat().st_mtime_ns)
    except (*DAMAGE, AttributeError, SyntaxError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error


def adopted(outcome: Outcome, slide: Slide, place: Placement) -> Outcome:
    """Under the slide's present name, and moved to where its image now lies among the scan regions."""
    key, grading = replace(outcome.key, slide=slide.fingerprint), outcome.grading
    if key.mpp and place.scale != 1:
        own = math.isclose(key.mpp / place.scale, slide.stated_mpp or 0)
        key = replace(key, mpp=slide.stated_mpp if own else key.mpp / place.scale)
    several = isinstance(slide.reader.source, RegionsSource) and not key.region
    warning = ONE_REGION if several else outcome.warning
    if grading and key.mpp:
        provenance = replace(grading.provenance, slide=key.slide, mpp=key.mpp)
        grading = replace(grading, provenance=provenance, warning=warning)
        grading = _moved(grading, place.x * key.mpp, place.y * key.mpp) if place.x or place.y else grading
    return replace(outcome, key=key, warning=warning, grading=grading)


def _moved(grading: Grading, x: float, y: float) -> Grading:
    """By whole cells of the mask, which always starts at the slide's corner."""
    mask, tiles = grading.mask, grading.tiles
    rows, columns = round(y / mask.grid.cell_um), round(x / mask.grid.cell_um)
    shift = np.array([columns, rows]) * mask.grid.cell_um
    grid = replace(mask.grid, rows=mask.grid.rows + rows, columns=mask.grid.columns + columns)
    return replace(
        grading,
        mask=replace(mask, grid=grid, areas=np.pad(mask.areas, ((rows, 0), (columns, 0)))),
        tiles=replace(
            tiles, grid=replace(tiles.grid, x=float(tiles.grid.x + shift[0]), y=float(tiles.grid.y + shift[1]))
        ),
        cores=tuple(
            replace(core, outline=shapely.transform(core.outline, lambda xy: xy + shift)) for core in grading.cores
        ),
    )
