"""The tissue mask as polygons in µm."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import GRADED, SPOILT, Area, TissueMask

OUTLINE_UM = 24.0
CLOSED_GAP_UM = 72.0  # tears and open glands narrower than twice this do not split a piece


def tissue_pieces(mask: TissueMask) -> list[shapely.Polygon]:
    """Each piece of tissue without its holes, from top to bottom."""
    rows, columns = (np.flatnonzero(mask.areas.any(axis=axis))[[0, -1]] * mask.grid.cell_um for axis in (1, 0))
    margin = round(CLOSED_GAP_UM / OUTLINE_UM)
    x, y = ((ends[0] // OUTLINE_UM - margin - 1) * OUTLINE_UM for ends in (columns, rows))
    far = [ends[1] + (margin + 2) * OUTLINE_UM for ends in (columns, rows)]
    grid = Grid.covering((far[0], far[1]), OUTLINE_UM, x, y)
    share = mask.share_of(grid, *GRADED, *SPOILT)
    closed = ndimage.binary_closing(share >= min(0.4, share.max()), iterations=margin)
    background, _ = ndimage.label(~closed)
    labels, _ = ndimage.label(background != background[0, 0])
    # Ink or blur does not shorten its piece, but a piece with nothing to judge is none.
    judged = np.unique(labels[mask.tissue_share(grid) > 0])
    pieces = shapely.get_parts(cells_outline(np.isin(labels, judged[judged > 0]), grid))
    return sorted(shapely.simplify(pieces, OUTLINE_UM), key=lambda piece: piece.bounds[1::-1])


def cells_outline(marked: NDArray[np.bool_], grid: Grid) -> shapely.Geometry:
    """The union of a grid's marked cells, joined run by run."""
    rows, edges = np.nonzero(np.diff(marked, axis=1, prepend=False, append=False))
    joined = shapely.union_all(shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)).simplify(0)
    return shapely.transform(joined, lambda corners: corners * grid.cell_um + (grid.x, grid.y))


def covered_cells(outline: shapely.Geometry, grid: Grid) -> NDArray[np.bool_]:
    """The cells whose centre lies in the outline."""
    covered = np.zeros(grid.shape, bool)
    box, inside = covered_box(outline, grid)
    covered[box] = inside
    return covered


@lru_cache(maxsize=128)  # each edit draws and measures all the earlier regions again
def covered_box(outline: shapely.Geometry, grid: Grid) -> tuple[tuple[slice, slice], NDArray[np.bool_]]:
    """The part of the grid around the outline, and the cells in that part whose centre it covers."""
    corners = (np.nan_to_num(outline.bounds) - (grid.x, grid.y) * 2) / grid.cell_um + (0, 0, 1, 1)
    left, top, right, bottom = corners.clip(0, (grid.columns, grid.rows) * 2).astype(int)
    x, y = (
        grid.x + (np.arange(left, right) + 0.5) * grid.cell_um,
        grid.y + (np.arange(top, bottom) + 0.5) * grid.cell_um,
    )
    shapely.prepare(outline)
    return (slice(top, bottom), slice(left, right)), shapely.contains_xy(outline, x[None], y[:, None])


def drawn_area(shape: shapely.Geometry) -> shapely.Geometry:
    """What a hand-drawn outline encloses, though it may cross itself. It is empty for a line or a point."""
    parts = shapely.get_parts(shapely.make_valid(shapely.force_2d(shape), method="structure", keep_collapsed=False))
    return shapely.union_all(parts[shapely.area(parts) > 0])


def stored_area(wkt: str) -> shapely.Geometry:
    """Raises ValueError unless it encloses an area. Rounding may have made its edges touch, but they may not cross."""
    shape = shapely.from_wkt(wkt, on_invalid="ignore")
    if shape is None or not 0 < shape.area < np.inf or shape.geom_type not in ("Polygon", "MultiPolygon"):
        raise ValueError("it is not an area")
    if shape.is_valid:
        return shape
    parts = shapely.get_parts(shape)
    if not np.isclose(sum(drawn_area(part).area for part in parts), shape.area, rtol=0.01):
        raise ValueError("its outline crosses itself")
    return shape if shapely.is_valid(parts).all() else drawn_area(shape)


def restricted(mask: TissueMask, outline: shapely.Geometry) -> TissueMask:
    """Everything outside the outline becomes glass."""
    areas = np.where(covered_cells(outline, mask.grid), mask.areas, np.uint8(Area.GLASS))
    return replace(mask, areas=areas, partial=True)
