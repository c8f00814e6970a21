"""Grouping pieces of tissue into cores."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

JOINED_GAP_UM = 300.0


def group_tiles(centres: NDArray[np.float64], tile_um: float) -> NDArray[np.intp]:
    """A core number for each tile, from 0. Fragments across a narrow gap belong to one core."""
    first, second = KDTree(centres).query_pairs(1.5 * tile_um + JOINED_GAP_UM, output_type="ndarray").T
    neighbours = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(centres),) * 2)
    return connected_components(neighbours, directed=False)[1]
