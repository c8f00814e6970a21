"""Shapes in boolean images. Squares stand in for discs, since their filters take the same time at any size."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Marked = NDArray[np.bool_]
DIAGONAL = np.ones((3, 3), bool)


def grown(marked: Marked, reach: int) -> Marked:
    return ndimage.maximum_filter(marked, 2 * reach + 1) if marked.any() else marked


def shrunk(marked: Marked, reach: int) -> Marked:
    return ndimage.minimum_filter(marked, 2 * reach + 1) if marked.any() else marked


def wide_parts(marked: Marked, width: float) -> Marked:
    """Without whatever is narrower than `width` pixels."""
    return grown(shrunk(marked, int(width // 2)), int(width // 2))


def bridged(marked: Marked, gap: float) -> Marked:
    """With the gaps narrower than `gap` pixels closed."""
    if not marked.any():
        return marked
    reach = max(int(gap // 2), 1)
    return shrunk(grown(np.pad(marked, reach), reach), reach)[reach:-reach, reach:-reach]


def large_parts(marked: Marked, min_pixels: float, diagonal: bool = False) -> Marked:
    if not marked.any():
        return marked
    labels, _ = ndimage.label(marked, DIAGONAL if diagonal else None)
    large = np.bincount(labels[marked], minlength=1) >= max(min_pixels, 1)
    return large[labels]


def parts_with(marked: Marked, seeds: Marked) -> Marked:
    """The connected parts that hold a seed."""
    if not (seeds := seeds & marked).any():
        return seeds
    labels, count = ndimage.label(marked)
    return (np.bincount(labels[seeds], minlength=count + 1) > 0)[labels]


def long_parts(marked: Marked, shortest: float, margin: int = 0) -> list[tuple[tuple, Marked, float, float]]:
    """Connected parts that may be that long: each one's box, its pixels there, and its length and breadth."""
    if not (marked := large_parts(marked, shortest / 1.5, diagonal=True)).any():
        return []
    labels, _ = ndimage.label(marked, DIAGONAL)
    parts = []
    for number, tight in enumerate(ndimage.find_objects(labels), 1):
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in tight)
        part = labels[box] == number
        breadth, length = np.sqrt(12 * np.linalg.eigvalsh(np.cov(np.nonzero(part))).clip(0))
        parts.append((box, part, length, breadth))
    return parts
