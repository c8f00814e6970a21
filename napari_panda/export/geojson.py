"""GeoJSON in QuPath's dialect, out and in: full-resolution pixels from the slide's corner."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_panda.errors import ReviewError
from napari_panda.export.heatmaps import FINDING_COLOURS, Colour
from napari_panda.export.wording import FINDINGS
from napari_panda.grading.measurement import Correction, Finding
from napari_panda.grading.result import Grading
from napari_panda.slides.slide import Slide
from napari_panda.tissue.outline import cells_outline, drawn_area

PREDICTED = "Predicted pattern"
LARGEST_FILE = 100 * 2**20
CLASS_NAMES: dict[Finding, str] = {
    **{pattern: f"(gleason)?(pattern|grade|gp|g)?{pattern}" for pattern in ("3", "4", "5")},
    "benign": "benign.*|normal|stroma",
    "cribriform": "((gleason)?(pattern|grade|gp|g)?4)?crib.*",
    "intraductal": "intraductal.*|idcp?",
    "perineural": "perineural.*|pni",
    "excluded": "excluded?|ignore|art[ie]fact",
}


def to_geojson(mpp: float, result: Grading | None, regions: Mapping[str, Correction]) -> dict[str, Any]:
    """The model's regions are locked, and have classes of their own, apart from the pathologist's."""
    features = []
    if result and result.tiles.pattern is not None:
        tiles = result.tiles
        for pattern in ("3", "4", "5"):
            marked = np.zeros(tiles.grid.shape, bool)
            marked[tuple(tiles.cells[tiles.pattern == int(pattern)].T)] = True
            for outline in shapely.get_parts(cells_outline(marked, tiles.grid)):
                name = f"{PREDICTED} {pattern}"
                features.append(_feature(str(uuid.uuid4()), outline, mpp, name, FINDING_COLOURS[pattern], locked=True))
    for key, (finding, outline) in regions.items():
        features.append(_feature(key, outline, mpp, FINDINGS[finding], FINDING_COLOURS[finding], locked=False))
    return {"type": "FeatureCollection", "features": features}


def read_geojson(path: Path, slide: Slide) -> tuple[dict[str, Correction], Counter[str]]:
    """The regions by id, and a count of what was left out, by cause."""
    regions, skipped = {}, Counter[str]()
    canvas = shapely.box(0, 0, slide.levels[0].width, slide.levels[0].height)
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"it is over {LARGEST_FILE >> 20} MB; export the annotations without detections")
        for feature in _features(json.loads(path.read_bytes())):
            name = _class_name(feature.get("properties") or {})
            plain = re.sub(r"[\W_]+", "", name.casefold())
            finding = next((found for found, names in CLASS_NAMES.items() if re.fullmatch(names, plain)), None)
            if finding is None:
                skipped["the model's own" if name.startswith(PREDICTED) else f"class “{name or 'none'}”"] += 1
            elif (outline := drawn_area(shapely.geometry.shape(feature["geometry"]))).is_empty:
                skipped["not an area"] += 1
            elif not outline.intersects(canvas):
                raise ValueError("it has regions outside this slide, so it must belong to another")
            else:
                key = _key(feature.get("id"), outline, finding)
                regions[key] = finding, shapely.transform(outline, lambda points: points * (slide.mpp or 1))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise ReviewError(
            f"{path.name} cannot be imported as QuPath's GeoJSON: {error}. Nothing was changed."
        ) from error
    return regions, skipped


def _feature(
    key: str, outline: shapely.Geometry, mpp: float, name: str, colour: Colour, locked: bool
) -> dict[str, Any]:
    in_pixels = shapely.transform(outline, lambda points: np.round(points / mpp, 2))
    properties = {"objectType": "annotation", "classification": {"name": name, "color": colour[:3]}, "isLocked": locked}
    return {"type": "Feature", "id": key, "geometry": shapely.geometry.mapping(in_pixels), "properties": properties}


def _features(content: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a plain list, or a single feature."""
    for item in content if isinstance(content, list) else [content]:
        yield from item["features"] if item["type"] == "FeatureCollection" else [item]


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        return classification
    return classification.get("name") or ": ".join(classification.get("names", []))


def _key(given: object, outline: shapely.Geometry, finding: str) -> str:
    """Importing a file again replaces its regions. Old QuPath gives every feature the same id."""
    try:
        return str(uuid.UUID(str(given)))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, finding + outline.wkt))
