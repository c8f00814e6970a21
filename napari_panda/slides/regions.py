"""A file with several images: telling scan regions from photographs and reduced copies, and laying them out as one."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from napari_panda.errors import RefusedError
from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.levels import COARSEST_SIDE, agreeing_levels
from napari_panda.slides.source import (
    LONGEST_SIDE,
    MPP_RANGE,
    WHITE,
    Level,
    PixelSource,
    Rgb,
    check_size,
    exact_downsample,
)

MAX_REGIONS = 64
COARSEST_SCAN_MPP = 2.5  # beside a finer image, a coarser one is an overview
LARGEST_PHOTOGRAPH_PX = 4096
LARGEST_GLASS_UM = 100_000
ALIGNED_PX = 256  # regions start on multiples of it, so that their levels need no resampling
PHOTOGRAPH = re.compile(
    r"(^|[\W_])(label|macro|overview|thumbnail|(slide)?preview|barcode|mask)([\W_]*image)?[\W\dx]*$", re.IGNORECASE
)


@dataclass(frozen=True)
class StoredImage:
    """What a file says of one of its images. Only those that are scans get opened."""

    open: Callable[[], PixelSource]
    width: int
    height: int
    mpp: float | None
    name: str = ""
    position: tuple[float, float] | None = None  # x and y on the stage, in µm
    tiled: bool = True

    @property
    def spacing(self) -> float | None:
        """None also for a printer's resolution, such as 72 dpi."""
        return self.mpp if self.mpp and MPP_RANGE[0] <= self.mpp <= MPP_RANGE[1] else None


@dataclass(frozen=True)
class ScanRegion:
    image: StoredImage
    reader: BlockReader
    x: int  # in the whole slide's finest pixels
    y: int
    scale: float  # the slide's pixels per pixel of this region

    @property
    def far_corner(self) -> tuple[int, int]:
        return self.x + round(self.image.width * self.scale), self.y + round(self.image.height * self.scale)


def whole_slide(path: Path, images: Sequence[StoredImage]) -> PixelSource:
    """All of a file's scan regions, as one picture."""
    scans = _scans(images)
    if len(scans) > MAX_REGIONS:
        raise RefusedError(f"{path.name} holds over {MAX_REGIONS} images. Export each slide by itself.", "too_large")
    sources: dict[StoredImage, PixelSource] = {}
    for image in sorted(scans, key=lambda image: -image.width * image.height):
        source = image.open()
        for larger in sources:
            if pyramid := _as_pyramid(larger, sources[larger], image, source):
                sources[larger] = pyramid
                break
        else:
            if not sources or not _looks_like_photograph(image, next(iter(sources))):
                sources[image] = source
    if len(sources) == 1:
        return next(iter(sources.values()))
    return RegionsSource(path, {image: sources[image] for image in scans if image in sources})


def _scans(images: Sequence[StoredImage]) -> list[StoredImage]:
    """Without the label, the macro photograph and overviews, as far as their names and spacings tell."""
    images = [image for image in images if not PHOTOGRAPH.search(image.name.strip())] or list(images)
    main = min(images, key=lambda image: (image.spacing or math.inf, -image.width * image.height))
    return [
        one for one in images if one is main or _is_reduced_size(main, one) or not _looks_like_photograph(one, main)
    ]


def _looks_like_photograph(image: StoredImage, main: StoredImage) -> bool:
    """For one without a name: it is far coarser than the scan, or small and lacking what the scan has."""
    if image.spacing and main.spacing:
        return image.spacing > max(COARSEST_SCAN_MPP, 1.5 * main.spacing)
    lacking = bool(main.spacing) or (main.tiled and not image.tiled)
    return lacking and max(image.width, image.height) <= LARGEST_PHOTOGRAPH_PX


def _is_reduced_size(larger: StoredImage, image: StoredImage) -> bool:
    factor = larger.width / image.width
    return factor > 1.4 and image.tiled == larger.tiled and abs(larger.height / factor - image.height) <= 1 + factor


def _as_pyramid(larger: StoredImage, base: PixelSource, image: StoredImage, source: PixelSource) -> PixelSource | None:
    """Some converters write each level as an image of its own. It is a level if it shows the same picture."""
    if not _is_reduced_size(larger, image) or image.width >= base.levels[-1].width:
        return None
    pyramid = _Pyramid(base, source)
    kept = agreeing_levels(pyramid.levels, BlockReader(pyramid).read, pyramid.busy_places())
    return pyramid if len(base.levels) in [level.stored for level in kept] else None


class _Pyramid(PixelSource):
    """A source with another one as its coarser levels."""

    def __init__(self, base: PixelSource, coarser: PixelSource) -> None:
        self._base, self._coarser, self.mpp, self.profile = base, coarser, base.mpp, base.profile
        full = base.levels[0].width, base.levels[0].height
        added = [replace(one, downsample=exact_downsample(full, (one.width, one.height))) for one in coarser.levels]
        self.levels = base.levels + added

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        own = len(self._base.levels)
        source, number = (self._base, level) if level < own else (self._coarser, level - own)
        return source.read(number, x, y, width, height)

    def busy_places(self) -> Sequence[tuple[float, float]]:
        return self._base.busy_places()

    def close(self) -> None:
        self._base.close()
        self._coarser.close()


class RegionsSource(PixelSource):
    """Scan regions on one white canvas, at the finest spacing among them."""

    composed = True

    def __init__(self, path: Path, sources: dict[StoredImage, PixelSource]) -> None:
        self.profile, self.mpp = None, min(filter(None, (image.spacing for image in sources)), default=None)
        regions = [
            ScanRegion(image, BlockReader(source), 0, 0, image.spacing / self.mpp if image.spacing and self.mpp else 1)
            for image, source in sources.items()
        ]
        self.regions = _as_stated(regions, self.mpp) or _side_by_side(regions)
        width, height = np.max([region.far_corner for region in self.regions], axis=0).tolist()
        check_size(path, width, height)
        steps = [2**power for power in range(1 + max(math.ceil(math.log2(max(width, height) / COARSEST_SIDE)), 0))]
        self.levels = [Level(math.ceil(width / step), math.ceil(height / step), float(step)) for step in steps]
        for region in self.regions:  # checked now, since the decoders' threads must not wait for that
            assert region.reader.levels

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        pixels, step = np.full((height, width, 3), WHITE, np.uint8), self.levels[level].downsample
        for region in self.regions:
            left, top = max(x, math.ceil(region.x / step)), max(y, math.ceil(region.y / step))
            right, bottom = np.minimum(np.ceil(np.divide(region.far_corner, step)), (x + width, y + height)).astype(int)
            if left < right and top < bottom:
                corner = (left * step - region.x) / region.scale, (top * step - region.y) / region.scale
                part = region.reader.read_scaled(*corner, int(right - left), int(bottom - top), step / region.scale)
                pixels[top - y : bottom - y, left - x : right - x] = part
        return pixels

    def close(self) -> None:
        for region in self.regions:
            region.reader.close()


def _as_stated(regions: list[ScanRegion], mpp: float | None) -> list[ScanRegion] | None:
    """None unless every region states a position, they fit on one glass, and none would hide another."""
    if not mpp or any(region.image.position is None for region in regions):
        return None
    corners = np.array([region.image.position for region in regions])
    corners -= corners.min(axis=0)
    if not corners.max() <= min(LARGEST_GLASS_UM, mpp * LONGEST_SIDE / 2):
        return None
    placed = [replace(one, x=round(x / mpp), y=round(y / mpp)) for one, (x, y) in zip(regions, corners, strict=True)]
    for pair in combinations(placed, 2):
        overlap = np.min([one.far_corner for one in pair], axis=0) - np.max([(one.x, one.y) for one in pair], axis=0)
        if overlap.min() > 2:
            return None
    return placed


def _side_by_side(regions: list[ScanRegion]) -> list[ScanRegion]:
    """With their long sides facing, and so far apart that their tissue is not taken for one core."""
    width, height = np.max([region.far_corner for region in regions], axis=0).tolist()
    axis, gap, start, placed = int(width > height), min(max(width, height) // 3, 8192), 0, []
    for region in regions:
        placed.append(replace(region, x=start * (1 - axis), y=start * axis))
        start = math.ceil((placed[-1].far_corner[axis] + gap) / ALIGNED_PX) * ALIGNED_PX
    return placed
