"""The pattern map as GeoJSON in QuPath's dialect: full-resolution pixels from the slide's corner."""

from typing import Any

import numpy as np
import shapely

from napari_panda.export.heatmaps import PATTERN_COLOURS
from napari_panda.grading.result import Grading


def pattern_geojson(result: Grading) -> dict[str, Any]:
    """One annotation for each connected region of a pattern."""
    tiles, grid = result.tiles, result.tiles.grid
    features = []
    for pattern in (3, 4, 5) if tiles.pattern is not None else ():
        rows, columns = tiles.cells[tiles.pattern == pattern].T
        joined = shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1)).simplify(0)
        in_pixels = shapely.transform(
            joined, lambda cells: np.round((cells * grid.cell_um + (grid.x, grid.y)) / result.provenance.mpp, 1)
        )
        properties = {
            "objectType": "annotation",
            "classification": {"name": f"Gleason pattern {pattern}", "color": PATTERN_COLOURS[pattern][:3]},
            "metadata": {"source": f"predicted by the model {result.provenance.pattern_model}"},
        }
        features += [
            {"type": "Feature", "geometry": shapely.geometry.mapping(region), "properties": properties}
            for region in shapely.get_parts(in_pixels)
        ]
    return {"type": "FeatureCollection", "features": features}
