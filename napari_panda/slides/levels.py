"""Settling the scale of each stored level, and checking that all levels show one picture in one place.

Tissue is found on a coarse level and graded on a fine one. If the two disagree, the model is shown glass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image

from napari_panda.errors import SlideError
from napari_panda.slides.source import Level, Rgb, exact_downsample

Read = Callable[[Level, int, int, int, int], Rgb]  # a box of a level: x, y, width, height
Place = tuple[float, float]  # x and y in the finest level
COARSEST_SIDE = 2048  # fits every GPU's texture size
MAX_STEP = 4.2  # between neighbouring levels; a wider gap is filled
SURVEY_PIXELS = 2048**2
PROBE_PX, PROBE_CELL_PX = 64, 4  # levels are compared on patches of that side, as means over cells of that side
MIN_CONTRAST = 4.0  # of 255, for a patch to be worth comparing
COLOUR_CAST = 40  # of 255: a shift of one colour against another that counts as a mismatch of 1
CLOSE, MAX_MISMATCH = 0.15, 0.35  # see _mismatch


def checked_levels(stored: Sequence[Level], read: Read, busy: Sequence[Place] = ()) -> list[Level]:
    """The stored levels that agree with the finest one, and in place of the others, levels to be made by bfloat16."""
    kept = agreeing_levels(stored, read, busy)
    levels, reach = kept[:1], stored[-1].downsample if len(kept) < len(stored) else 1
    for level in kept[1:]:
        while level.downsample > MAX_STEP * levels[-1].downsample:
            levels.append(_halved(levels[-1]))
        levels.append(replace(level, finer=levels[-1]))
    while max((last := levels[-1]).width, last.height) > COARSEST_SIDE or 1.5 * last.downsample < reach:
        levels.append(_halved(last))
    return levels


def agreeing_levels(stored: Sequence[Level], read: Read, busy: Sequence[Place] = ()) -> list[Level]:
    """Each at the scale at which it shows the same picture as the one before."""
    full = replace(stored[0], stored=0)
    choices = [_scalings(full, replace(level, stored=number)) for number, level in enumerate(stored) if number]
    kept = [full, *(scalings[0] for scalings in choices if scalings)]
    # The probes are found on coarse levels. If one of those proves wrong, they are looked for again.
    for _ in range(3 if len(kept) > 1 else 0):
        before, places, kept = kept, [*busy, *_probes(kept, read)], [full]
        for scalings in choices:
            kept += _best(kept[-1], scalings, places, read)
        if kept == before or len(kept) == 1:
            break
    return kept


def survey(level: Level, read: Read) -> Iterator[tuple[int, int, Rgb]]:
    """The readable blocks of a small level, or some evenly spread ones of a large level, each after its x and y."""
    across, down = level.block
    corners = list(product(range(0, level.width, across), range(0, level.height, down)))
    count = len(corners) if level.width * level.height <= SURVEY_PIXELS else max(SURVEY_PIXELS // (across * down), 1)
    for index in np.unique(((np.arange(count) + 0.5) * len(corners) / count).astype(int)):
        x, y = corners[index]
        with suppress(SlideError):
            yield x, y, read(level, x, y, min(across, level.width - x), min(down, level.height - y))


def _halved(finer: Level) -> Level:
    return Level(math.ceil(finer.width / 2), math.ceil(finer.height / 2), finer.downsample * 2, finer=finer)


def _scalings(full: Level, level: Level) -> list[Level]:
    """The level at each scale that it could have, the likeliest first. Either level may be padded to whole tiles."""
    by_size = exact_downsample((full.width, full.height), (level.width, level.height))
    whole = max(round(level.downsample), 1)
    stated = float(whole) if abs(level.downsample / whole - 1) < 2e-3 else level.downsample  # tags are rounded
    if abs(stated / by_size - 1) * max(level.width, level.height) <= 1 and by_size.is_integer():
        stated = by_size
    powers = [2.0**power for power in range(math.floor(math.log2(by_size)), math.ceil(math.log2(by_size)) + 4)]
    scalings = []
    for factor in dict.fromkeys([stated, by_size, *powers]):
        sides = []
        for length, side, full_block, block in zip(
            (full.width, full.height), (level.width, level.height), full.block, level.block, strict=True
        ):
            if (length - max(full_block, 1024)) / factor - 1 <= side <= length / factor + max(block, 1024):
                sides.append(side if abs(length / factor - side) <= 1 else math.ceil(length / factor))
        if len(sides) == 2 and factor > 1.05:
            scalings.append(replace(level, width=sides[0], height=sides[1], downsample=factor))
    return scalings


def _probes(levels: Sequence[Level], read: Read) -> list[Place]:
    """Patches with contrast, far from the origin, where a wrong scale shows most."""
    places: list[Place] = []
    for level in reversed(levels):
        if places and (level not in levels[-2:] or level.width * level.height > SURVEY_PIXELS / 4):
            break
        found = []
        for x, y, pixels in survey(level, read):
            cells = np.asarray(Image.fromarray(pixels).getchannel("G").reduce(PROBE_CELL_PX), np.float32)
            side = PROBE_PX // PROBE_CELL_PX // 2
            cells = np.pad(cells, [(0, -length % side) for length in cells.shape], mode="edge")
            contrast = cells.reshape(len(cells) // side, side, -1, side).std(axis=(1, 3))
            centres = (np.indices(contrast.shape)[::-1].reshape(2, -1).T + 0.5) * PROBE_PX / 2 + (x, y)
            found.append(np.column_stack([centres * level.downsample, contrast.ravel()]))
        patches = np.concatenate([*found, np.zeros((1, 3))])
        if len(patches := patches[patches[:, 2] >= max(MIN_CONTRAST, patches[:, 2].max() / 3)]):
            places += [(x, y) for x, y, _ in patches[np.unique(patches[:, :2].argmax(axis=0))].tolist()]
    return places


def _best(finer: Level, scalings: Sequence[Level], places: Sequence[Place], read: Read) -> list[Level]:
    """The scaling that agrees best with the finer level, or none."""
    tried = []
    for level in scalings:
        if level.downsample > 1.05 * finer.downsample:
            tried.append((max((_mismatch(finer, level, place, read) for place in places), default=0), level))
            if tried[-1][0] < CLOSE:
                break
    mismatch, best = min(tried, key=lambda pair: pair[0], default=(1, finer))
    return [best] if mismatch < MAX_MISMATCH else []


def _mismatch(finer: Level, level: Level, place: Place, read: Read) -> float:
    """The difference of two levels around a place, over their contrast: near 0 for one picture, over 0.5 for two."""
    ratio = level.downsample / finer.downsample
    side = PROBE_PX if ratio <= 16 else PROBE_PX // 4
    width, height = min(side, int(finer.width / ratio), level.width), min(side, int(finer.height / ratio), level.height)
    if min(width, height) < PROBE_CELL_PX:
        return 0
    x, y = (
        int(np.clip(at / level.downsample - length / 2, 0, int(limit / ratio) - length))
        for at, length, limit in zip(place, (width, height), (finer.width, finer.height), strict=True)
    )
    try:
        patches = [
            read(level, x, y, width, height),
            read(finer, *(round(length * ratio) for length in (x, y, width, height))),
        ]
    except SlideError:  # damage is dealt with block by block
        return 0
    size = width // PROBE_CELL_PX, height // PROBE_CELL_PX
    one, other = (np.asarray(Image.fromarray(p).resize(size, Image.Resampling.BOX), np.float32) for p in patches)
    contrast = sum(math.sqrt(cells.var(axis=(0, 1)).mean()) for cells in (one, other))
    cast = float(np.ptp((one - other).mean(axis=(0, 1)))) / COLOUR_CAST
    return max(math.sqrt(np.square(one - other).mean()) / (contrast + 3 * MIN_CONTRAST), cast)
