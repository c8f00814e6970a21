"""The curved line along the middle of a piece of tissue."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from skimage.graph import MCP_Geometric, route_through_array

from napari_panda.tissue.grid import Grid
from napari_panda.tissue.outline import covered_cells

STUBBY = 2.0  # a piece no longer than so many widths has a straight axis
CELLS_ACROSS = 12


def width_of(piece: shapely.Geometry) -> float:
    """The diameter of the largest circle in it."""
    return 2 * shapely.maximum_inscribed_circle(piece, 10.0).length


def axis_of(piece: shapely.Polygon) -> shapely.LineString:
    width = width_of(piece)
    straight = _straight_axis(piece)
    if straight.length <= STUBBY * width:
        return straight
    left, top, right, bottom = piece.bounds
    cell = max(8.0, min(width, 700) / CELLS_ACROSS)
    grid = Grid.covering((right + 2 * cell, bottom + 2 * cell), cell, left - 2 * cell, top - 2 * cell)
    inside = covered_cells(piece.buffer(cell), grid)
    depth = ndimage.distance_transform_edt(inside)
    first = _farthest(inside, np.unravel_index(depth.argmax(), depth.shape))
    # The cheapest path between the two ends keeps to where the piece is deepest.
    cost = np.where(inside, 1 / depth.clip(1) ** 2, -1)
    path = shapely.LineString(grid.centres(np.array(route_through_array(cost, first, _farthest(inside, first))[0])))
    # Near its ends the path veers into a corner, so those parts are replaced by straight extensions.
    trim = min(0.8 * width, 0.3 * path.length)
    points = shapely.get_coordinates(path.interpolate(np.arange(trim, path.length - trim, cell)))
    if len(points) < 3:
        return straight
    reach = min(len(points) - 1, max(2, round(2 * width / cell)))
    padded = np.pad(points, [(reach, reach), (0, 0)], mode="reflect", reflect_type="odd")
    points = ndimage.gaussian_filter1d(padded, reach / 4, axis=0)[reach:-reach]
    ends = [_extension(piece, line[-1], line[-1 - reach // 2], 2 * width) for line in (points[::-1], points)]
    return shapely.LineString([ends[0], *points, ends[1]]).simplify(cell / 8)


def _straight_axis(piece: shapely.Polygon) -> shapely.LineString:
    corners = shapely.get_coordinates(piece.minimum_rotated_rectangle)[:4]
    middles = (corners + np.roll(corners, 1, axis=0)) / 2
    return max((shapely.LineString(middles[start::2]) for start in (0, 1)), key=lambda line: line.length)


def _farthest(inside: NDArray[np.bool_], start: tuple) -> tuple:
    distances, _ = MCP_Geometric(np.where(inside, 1.0, -1)).find_costs([start])
    return np.unravel_index(np.where(np.isfinite(distances), distances, -1).argmax(), distances.shape)


def _extension(piece: shapely.Polygon, end: NDArray, before: NDArray, longest: float) -> NDArray:
    """Where the line leaves the piece, if it goes straight on."""
    ray = shapely.LineString([end, end + (end - before) / np.linalg.norm(end - before) * longest])
    crossings = shapely.get_coordinates(ray.intersection(piece))
    return crossings[np.linalg.norm(crossings - end, axis=1).argmax()] if len(crossings) else end
