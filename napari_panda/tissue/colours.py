"""What each pixel of an overview shows, by its colour and the shape of its surroundings."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.mask import Area

Marked = NDArray[np.bool_]
MIN_PIECE_MM2 = 0.005
MIN_INK_MM2 = 0.002
MIN_DUST_MM2 = 0.001
LARGEST_LUMEN_MM2 = 0.01
MIN_STAIN = 8  # how much more green than red or blue light the palest tissue absorbs, out of 255
ABSORBANCE = -np.log(np.arange(1, 257) / 256).astype(np.float32)
EDGE_WIDTH_UM, EDGE_LENGTH_UM = 56, 1000
FOLD_WIDTH_UM, FOLD_LENGTH_UM = 200, 250


def glass_tint(thumbnail: Rgb) -> NDArray[np.int16]:
    """How far the glass is from grey, in each colour."""
    sample = thumbnail.reshape(-1, 3).astype(np.int16)
    glass = sample[(sample.min(axis=1) > 200) & (sample.min(axis=1) < WHITE)]
    if len(glass) <= len(sample) / 2:
        return np.zeros(3, np.int16)
    return np.median(glass - glass[:, 1:2], axis=0).astype(np.int16)


def classify_pixels(overview: Rgb, pixel_um: float, tint: NDArray[np.int16]) -> NDArray[np.uint8]:
    """Haematoxylin and eosin absorb green most. Glass absorbs no colour, dust all alike, and most pens red."""
    red, green, blue = (overview[..., channel] - tint[channel] for channel in range(3))
    areas, per_mm2 = np.zeros(green.shape, np.uint8), (1000 / pixel_um) ** 2
    stained, brightest = (red + blue) // 2 - green >= MIN_STAIN, np.maximum(red, blue)
    ink = (green - red > 12) | ((green > red) & (blue - red > 60)) | ((brightest < 70) & (brightest - green < 15))
    ink |= (red - blue > 110) & (green < 110)  # a red pen absorbs blue too, which eosin does not
    dust = ~stained & (green < 175)
    if not (stained | ink | dust).any():
        return areas
    ink = ndimage.binary_dilation(_large_parts(ink, MIN_INK_MM2 * per_mm2), iterations=2)
    debris = _large_parts(dust & ~ink, MIN_DUST_MM2 * per_mm2)
    stained = _large_parts(stained & ~ink, MIN_PIECE_MM2 * per_mm2)
    tissue = ~_large_parts(~stained, LARGEST_LUMEN_MM2 * per_mm2)
    edges = _ruled_lines(tissue, pixel_um)
    areas[tissue] = Area.TISSUE
    areas[_folds(overview, stained & ~edges, pixel_um)] = Area.FOLD
    areas[debris | edges] = Area.DEBRIS
    areas[ink] = Area.INK
    return areas


def shows_eosin(pixels: Rgb) -> Marked:
    """Haematoxylin alone absorbs red as much as green, and the brown of immunostains absorbs blue most."""
    red, green, blue = ABSORBANCE[pixels].T
    return (red < 0.86 * green) & (blue < green)


def _ruled_lines(tissue: Marked, pixel_um: float) -> Marked:
    """A coverslip's edge can refract in purple, but no tissue is so thin and so straight for so long."""
    width = round(EDGE_WIDTH_UM / pixel_um) | 1
    thin = tissue & ~ndimage.maximum_filter(ndimage.minimum_filter(tissue, width), width)
    lines = np.zeros_like(tissue)
    for box, part, length, breadth in _long_parts(thin, EDGE_LENGTH_UM / pixel_um):
        if breadth < 1.5 * width and length > EDGE_LENGTH_UM / pixel_um:
            lines[box] |= part
    return lines


def _folds(overview: Rgb, stained: Marked, pixel_um: float) -> Marked:
    """A fold is a band of the tissue beside it, two or three times as thick. Crowded nuclei are bluer instead."""
    density = ndimage.uniform_filter(ABSORBANCE[overview[..., 1]], 2)
    width = round(FOLD_WIDTH_UM / pixel_um) | 1
    beside = ndimage.grey_opening(ndimage.uniform_filter(density, 5), width)
    folds = np.zeros_like(stained)
    dense = stained & (density > 0.9) & (density > 1.7 * beside) & (beside > 0.15)
    for box, part, length, breadth in _long_parts(dense, FOLD_LENGTH_UM / pixel_um, margin=6):
        if length < max(FOLD_LENGTH_UM / pixel_um, 4 * breadth):
            continue
        around = ndimage.binary_dilation(part, iterations=6) & ~ndimage.binary_dilation(part, iterations=2)
        if (around := around & stained[box]).any():
            inner, outer = (ABSORBANCE[overview[box][chosen]].mean(axis=0) for chosen in (part, around))
            if inner[1] > 1.7 * outer[1] and inner[0] / inner[1] < outer[0] / outer[1] + 0.1:
                folds[box] |= ndimage.binary_dilation(part) & stained[box]
    return folds


def _long_parts(marked: Marked, shortest: float, margin: int = 0) -> list[tuple[tuple, Marked, float, float]]:
    """Connected parts that may be that long: each one's box, its pixels there, and its length and breadth."""
    labels, _ = ndimage.label(_large_parts(marked, shortest / 1.5, diagonal=True), np.ones((3, 3)))
    parts = []
    for number, tight in enumerate(ndimage.find_objects(labels), 1):
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in tight)
        part = labels[box] == number
        breadth, length = np.sqrt(12 * np.linalg.eigvalsh(np.cov(np.nonzero(part))).clip(0))
        parts.append((box, part, length, breadth))
    return parts


def _large_parts(marked: Marked, min_pixels: float, diagonal: bool = False) -> Marked:
    if not marked.any():
        return marked
    labels, _ = ndimage.label(marked, np.ones((3, 3)) if diagonal else None)
    large = np.bincount(labels[marked], minlength=1) >= min_pixels
    return large[labels]
