"""GeoJSON in QuPath's dialect: full-resolution pixels from the slide's corner."""

import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely

from napari_panda.export.heatmaps import FINDING_COLOURS, PATTERN_COLOURS, TO_CHECK, Colour, pattern_or_check
from napari_panda.export.wording import FINDINGS
from napari_panda.grading.measurement import Correction
from napari_panda.grading.result import Grading
from napari_panda.tissue.outline import cells_outline, drawn_area

PREDICTED_NAMES = {TO_CHECK: "Predicted focus to check"} | {name: f"Predicted pattern {name}" for name in (3, 4, 5)}


def to_geojson(mpp: float, result: Grading | None, regions: Mapping[str, Correction]) -> dict[str, Any]:
    """The model's regions are locked, and have classes of their own, apart from the pathologist's."""
    features = []
    if result and (shown := pattern_or_check(tiles := result.tiles)) is not None:
        for pattern, name in PREDICTED_NAMES.items():
            marked = np.zeros(tiles.grid.shape, bool)
            marked[tuple(tiles.cells[shown == pattern].T)] = True
            for outline in shapely.get_parts(cells_outline(marked, tiles.grid)):
                features.append(_feature(str(uuid.uuid4()), outline, mpp, name, PATTERN_COLOURS[pattern], locked=True))
    for key, (finding, outline) in _as_shown(regions).items():
        features.append(_feature(key, outline, mpp, FINDINGS[finding], FINDING_COLOURS[finding], locked=False))
    return {"type": "FeatureCollection", "features": features}


def _as_shown(regions: Mapping[str, Correction]) -> dict[str, Correction]:
    """Each without what later ones cover, since order means nothing to QuPath. Perineural invasion covers nothing."""
    outlines = [None if finding == "perineural" else outline for finding, outline in regions.values()]
    tree, shown = shapely.STRtree(outlines), {}
    for number, (key, (finding, outline)) in enumerate(regions.items()):
        later = [outlines[other] for other in tree.query(outlines[number]) if other > number]
        left = drawn_area(outline.difference(shapely.union_all(later))) if later else outline
        if not left.is_empty:
            shown[key] = finding, left
    return shown


def _feature(
    key: str, outline: shapely.Geometry, mpp: float, name: str, colour: Colour, locked: bool
) -> dict[str, Any]:
    in_pixels = shapely.transform(outline, lambda points: np.round(points / mpp, 2))
    properties = {"objectType": "annotation", "classification": {"name": name, "color": colour[:3]}, "isLocked": locked}
    return {"type": "Feature", "id": key, "geometry": shapely.geometry.mapping(in_pixels), "properties": properties}
