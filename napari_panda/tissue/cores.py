"""Pieces of tissue -> needle cores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
import shapely.ops
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from napari_panda.tissue.axis import STUBBY, axis_of, width_of

Specimen = Literal["biopsy", "other"]
WIDEST_CORE_UM = 2400.0  # two cores that touch are still narrower
CRUMB_UM2 = 0.04e6  # a smaller piece belongs to the nearest core, and adds no length
JOINED_GAP_UM = 1500.0
IN_LINE = 0.35  # the least cosine between a fragment's heading and the way to the next
SHORTEST_CORE_UM = (1200.0, 2500.0)  # alone on the glass, and beside a core five times as long


@dataclass(frozen=True)
class Core:
    """One core as it lies on the slide, in µm. Its outline and levels are proposed; the rest is the pathologist's."""

    outline: shapely.Geometry
    site: str = ""
    excluded: bool = False
    level_group: int | None = None  # pieces with the same number are levels of one core

    @cached_property
    def axes(self) -> list[shapely.LineString]:
        """One for each fragment, in order and heading the same way."""
        return _chained([axis_of(piece) for piece in _fragments(list(shapely.get_parts(self.outline)))])

    @property
    def length_mm(self) -> float:
        """Along its curve, without the gaps between fragments."""
        return sum(axis.length for axis in self.axes) / 1000

    def step_count(self, step_um: float) -> int:
        return max(1, round(1000 * self.length_mm / step_um))

    def steps_along(self, points: NDArray[np.float64], step_um: float) -> NDArray[np.intp]:
        """For each (x, y), the nearest of the equal steps along the axes."""
        count, ends = self.step_count(step_um), np.cumsum([axis.length for axis in self.axes])
        distances = (np.arange(count) + 0.5) * ends[-1] / count
        owners = ends.searchsorted(distances)
        axes = np.array(self.axes)[owners]
        stations = shapely.line_interpolate_point(axes, distances - ends[owners] + shapely.length(axes))
        return KDTree(shapely.get_coordinates(stations)).query(points)[1]


def suggest_specimen(pieces: Sequence[shapely.Polygon]) -> Specimen:
    wide = sum(
        piece.area for piece in pieces if piece.area > WIDEST_CORE_UM**2 / 2 and width_of(piece) > WIDEST_CORE_UM
    )
    return "other" if wide > sum(piece.area for piece in pieces) / 2 else "biopsy"


def find_cores(pieces: Sequence[shapely.Polygon]) -> list[Core]:
    """Fragments that follow each other end to end are one core. Cores that lie side by side stay apart."""
    fragments = _fragments(pieces)
    axes = [axis_of(fragment) for fragment in fragments]
    sets = DisjointSet(range(len(fragments)))
    used: set[int] = set()
    for first, second in _facing_ends(fragments, axes):
        if not used & {first, second} and sets.merge(first // 2, second // 2):
            used |= {first, second}
    groups = sorted(sorted(group) for group in sets.subsets())
    lengths = [sum(axes[index].length for index in group) for group in groups]
    shortest = np.clip(max(lengths) / 5, *SHORTEST_CORE_UM)
    # Anything shorter is a crumb of the nearest core. A glass with nothing but crumbs holds one core.
    long = [group for group, length in zip(groups, lengths, strict=True) if length >= shortest] or groups[:1]
    kept = [shapely.multipolygons([fragments[index] for index in group]) for group in long]
    owners = shapely.STRtree(kept).nearest(shapely.point_on_surface(pieces))
    return [Core(shapely.multipolygons(np.array(pieces)[owners == number])) for number in range(len(kept))]


def nearest_core(cores: Sequence[Core], points: NDArray[np.float64]) -> NDArray[np.intp]:
    """For each (x, y), the number of the core that it lies in, or else of the nearest."""
    numbers = np.full(len(points), -1 if len(cores) > 1 else 0)
    for number, core in enumerate(cores if len(cores) > 1 else []):
        shapely.prepare(core.outline)
        numbers[shapely.contains_xy(core.outline, *points.T)] = number
    if (outside := numbers < 0).any():
        numbers[outside] = shapely.STRtree([core.outline for core in cores]).nearest(shapely.points(points[outside]))
    return numbers


def level_sets(cores: Sequence[Core]) -> list[list[int]]:
    """The numbers of the cores that are levels of each other. Any other core, and an excluded one, stands alone."""
    sets: dict[object, list[int]] = {}
    for number, core in enumerate(cores):
        alone = core.excluded or core.level_group is None
        sets.setdefault((alone, number if alone else core.level_group), []).append(number)
    return list(sets.values())


def merge_cores(cores: Sequence[Core]) -> Core:
    outline = shapely.union_all([core.outline for core in cores])
    return Core(outline, next((core.site for core in cores if core.site), ""))


def split_core(core: Core, start: tuple[float, float], end: tuple[float, float]) -> list[Core]:
    """The parts on either side of a stroke, or the core itself if the stroke misses it."""
    stroke = shapely.LineString([start, end])
    if start == end or not stroke.intersects(core.outline.convex_hull):
        return [core]
    parts = shapely.get_parts(shapely.ops.split(core.outline, stroke))
    across = np.array([end[1] - start[1], start[0] - end[0]])
    # A curved core may cross the stroke's line again elsewhere, so each part is judged where it is nearest.
    near = [part.intersection(stroke.buffer(part.distance(stroke) + 200)).centroid for part in parts]
    sides = (shapely.get_coordinates(near) - start) @ across > 0
    if sides.all() or not sides.any():
        return [core]
    halves = [Core(shapely.union_all(parts[sides == side]), core.site, core.excluded) for side in (True, False)]
    return sorted(halves, key=lambda half: half.outline.bounds[1::-1])


def _fragments(pieces: Sequence[shapely.Polygon]) -> list[shapely.Polygon]:
    return [piece for piece in pieces if piece.area >= CRUMB_UM2] or [max(pieces, key=lambda piece: piece.area)]


def _ends(axis: shapely.LineString, inset: float = 0) -> NDArray[np.float64]:
    return shapely.get_coordinates(axis.interpolate([inset, axis.length - inset]))


def _facing_ends(fragments: Sequence[shapely.Polygon], axes: Sequence[shapely.LineString]) -> list[tuple[int, int]]:
    """Pairs of ends (two to a fragment) that could be joined, the nearest first."""
    ends = np.concatenate([_ends(axis) for axis in axes])
    inner = np.concatenate([_ends(axis, min(400, axis.length / 2)) for axis in axes])
    headings = (ends - inner) / np.linalg.norm(ends - inner, axis=1, keepdims=True).clip(1)
    stubby = np.repeat([axis.length <= STUBBY * width_of(part) for axis, part in zip(axes, fragments, strict=True)], 2)
    ways = inner[None] - inner[:, None]
    ahead = (ways * headings[:, None]).sum(axis=-1) >= IN_LINE * np.linalg.norm(ways, axis=-1)
    ahead |= stubby[:, None]
    gaps = np.linalg.norm(ends[None] - ends[:, None], axis=-1)
    pairs = np.argwhere(np.triu(ahead & ahead.T & (gaps <= JOINED_GAP_UM), 1))
    return [(first, second) for first, second in pairs[gaps[tuple(pairs.T)].argsort()].tolist()]


def _chained(axes: list[shapely.LineString]) -> list[shapely.LineString]:
    """Grow a chain from the longest axis, each time by the nearest end of another."""
    loose = sorted(axes, key=lambda axis: axis.length)
    chain = [loose.pop()]
    while loose:
        tips = np.array([_ends(chain[0])[0], _ends(chain[-1])[1]])
        gaps = np.linalg.norm(np.array([_ends(axis) for axis in loose])[:, :, None] - tips, axis=-1)
        index, end, tip = np.unravel_index(gaps.argmin(), gaps.shape)
        axis = loose.pop(index)
        chain.insert(len(chain) if tip else 0, axis if end != tip else axis.reverse())
    return chain
