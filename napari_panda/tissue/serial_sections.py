"""Proposing which cores on a glass are levels of one core: sections cut one after another, which look alike."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from napari_panda.tissue.appearance import ABSORBANCE, Appearance
from napari_panda.tissue.cores import Core
from napari_panda.tissue.outline import covered_box

STEP_UM = 100.0
SHORTEST_MM, MAX_LENGTH_RATIO = 2.0, 1.25
MAX_SLIDE_STEPS = 5  # by which each end of one profile may fall short of the other's
MIN_LIKENESS = 0.8


def with_levels(cores: Sequence[Core], appearance: Appearance) -> list[Core]:
    """Cores whose width and staining rise and fall alike along their length get one `level_group`."""
    profiles = {n: profile(core, appearance) for n, core in enumerate(cores) if core.length_mm >= SHORTEST_MM}
    sets = DisjointSet(range(len(cores)))
    for first, second in combinations(profiles if len(cores) > 1 else (), 2):
        shorter, longer = sorted((cores[first].length_mm, cores[second].length_mm))
        if longer <= MAX_LENGTH_RATIO * shorter and likeness(profiles[first], profiles[second]) >= MIN_LIKENESS:
            sets.merge(first, second)
    groups = sorted(sorted(group) for group in sets.subsets() if len(group) > 1)
    numbers = {member: number for number, group in enumerate(groups, 1) for member in group}
    return [replace(core, level_group=numbers[n]) if n in numbers else core for n, core in enumerate(cores)]


def profile(core: Core, appearance: Appearance) -> NDArray[np.float64]:
    """(3, steps) along the core: its amount of stain, the mean density of that, and how blue it is."""
    box, inside = covered_box(core.outline, appearance.grid)
    centres = appearance.grid.centres(np.argwhere(inside) + [side.start for side in box])
    red, green, _ = (ABSORBANCE[appearance.colour[box][inside]] - ABSORBANCE[appearance.glass[box][inside]]).T
    steps, count = core.steps_along(centres, STEP_UM), core.step_count(STEP_UM)
    area, red, green = (
        ndimage.gaussian_filter1d(np.bincount(steps, weights, count).astype(float), 1) for weights in (None, red, green)
    )
    return np.array([green, green / area.clip(1), red / green.clip(0.05)])


def likeness(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """The mean correlation of two profiles, at their best alignment. Either may run backwards, or lack its tips."""
    count = min(one.shape[1], other.shape[1])
    slack = min(MAX_SLIDE_STEPS, count // 12)
    shifts = np.arange(-slack, slack + 1)
    inner = np.linspace(0.1, 0.9, count)  # all cores taper alike at their ends

    def detail(values: NDArray[np.float64], places: NDArray[np.float64]) -> NDArray[np.float64]:
        values = values - ndimage.gaussian_filter1d(values, count / 5, axis=1)
        sampled = np.array([np.interp(places, np.linspace(0, 1, len(row)), row) for row in values])
        sampled -= sampled.mean(axis=-1, keepdims=True)
        return sampled / np.linalg.norm(sampled, axis=-1, keepdims=True).clip(0.01 * count**0.5)

    ends = np.array(np.meshgrid(shifts, shifts)).reshape(2, -1, 1) / count
    places = inner + ends[0] * (1 - inner) + ends[1] * inner
    alignments = detail(other, np.concatenate([places, 1 - places]))
    return float(np.einsum("fs,fas->a", detail(one, inner), alignments).max() / len(one))
