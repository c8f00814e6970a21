"""What each pixel of an overview shows, by its absorbance against the slide's own glass and by its surroundings."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.slides.source import Rgb
from napari_panda.tissue.appearance import Appearance, Floats, highest, lowest
from napari_panda.tissue.ink import foreign_matter, obscured_tissue, tissue_under_pale_ink
from napari_panda.tissue.mask import Area
from napari_panda.tissue.morphology import Marked, grown, large_parts, long_parts, parts_with, shrunk, wide_parts

MIN_PIECE_MM2, CRUMB_GAP_UM = 0.005, 100  # a smaller crumb counts only this near to a piece
LARGEST_LUMEN_MM2 = 0.01
# Stain is told by its chroma: the absorbance in the colour that it absorbs most, less that in the least.
FAINTEST_STAIN, PLAIN_STAIN = 0.012, 0.055
STAIN_SHARE = 0.15  # of the slide's strength of stain; fainter than that is glass
FRINGE_SHARE, FRINGE_UM = 0.35, 400  # of the strongest stain nearby, so that a pale core beside a dark one is found
NOT_GLASS, NOT_GLASS_GRAIN = 0.2, 0.015  # whatever absorbs or varies this much is reported
EDGE_WIDTH_UM, EDGE_LENGTH_UM = 56, 1000
FOLD_WIDTH_UM, FOLD_LENGTH_UM = 200, 250
# At right angles to the absorbances of haematoxylin and of DAB, the brown of immunostains (Ruifrok and Johnston, 2001).
EOSIN_AXIS, MIN_EOSIN = np.array([-0.633, 0.713, -0.302], np.float32), 0.04


def classify_pixels(
    absorbance: Floats, pixel_um: float, pen: Marked, fill: Marked, appearance: Appearance
) -> NDArray[np.uint8]:
    """`pen` and `fill` mark what the look of the whole slide has already settled."""
    per_mm2 = (1000 / pixel_um) ** 2
    absorbance = np.where(fill[..., None], 0, absorbance.clip(0)) if fill.any() else absorbance.clip(0)
    smoothed = ndimage.uniform_filter(absorbance, (3, 3, 1))
    ink, dirt = foreign_matter(absorbance, smoothed, pixel_um, pen, appearance.blueness)
    if fill.any():  # compression smears its edge
        fill = fill | ((ink | dirt) & grown(fill, 4))
        ink, dirt = ink & ~fill, dirt & ~fill
    stained = _stained(absorbance, smoothed, pixel_um, appearance.strength) & ~ink & ~dirt
    under_ink = tissue_under_pale_ink(absorbance, ink, stained, pixel_um)
    pieces = large_parts(stained & ~under_ink, MIN_PIECE_MM2 * per_mm2)
    crumbs = large_parts(stained & ~under_ink & ~pieces, MIN_PIECE_MM2 * per_mm2 / 5)
    pieces |= parts_with(crumbs, grown(pieces, round(CRUMB_GAP_UM / pixel_um)))
    tissue = ~large_parts(~pieces, LARGEST_LUMEN_MM2 * per_mm2) & ~ink & ~dirt
    edges = _ruled_lines(tissue, pixel_um)
    tissue &= ~edges

    areas = np.zeros(tissue.shape, np.uint8)
    grain = ndimage.uniform_filter(np.abs(absorbance[..., 1] - smoothed[..., 1]), 5)
    not_glass = stained | (highest(absorbance) > NOT_GLASS)
    not_glass |= wide_parts((grain > NOT_GLASS_GRAIN) & (smoothed[..., 1] > 0.05), 7)
    areas[not_glass & ~grown(tissue | ink | fill, 3) | dirt | edges] = Area.DEBRIS
    areas[tissue] = Area.TISSUE
    areas[_folds(absorbance, pieces & tissue, pixel_um)] = Area.FOLD
    areas[ink] = Area.INK
    areas[fill] = Area.FILL
    cover = ink | dirt | (fill & (not appearance.fill_hugs_tissue))
    areas[under_ink | obscured_tissue(smoothed, cover, ink, tissue, pixel_um)] = Area.OBSCURED
    return areas


def fill_pixels(pixels: Rgb, greys: tuple[int, ...]) -> Marked:
    """With the few pixels over which fill fades into the scan."""
    light, dark = highest(pixels), lowest(pixels)
    exact = np.logical_or.reduce([(light <= grey + 2) & (dark >= max(grey - 2, 0)) for grey in greys])
    return grown(shrunk(exact, 1), 3)


def shows_eosin(absorbance: Floats) -> Marked:
    """Whether there is more than a mixture of haematoxylin and DAB could explain."""
    return absorbance @ EOSIN_AXIS > MIN_EOSIN * np.linalg.norm(absorbance, axis=-1)


def _stained(absorbance: Floats, smoothed: Floats, pixel_um: float, strength: float) -> Marked:
    """Haematoxylin and eosin absorb green most, and saffron blue. Glass, shadows and dust absorb all colours alike."""
    chroma, nearby = (np.maximum(a[..., 1], a[..., 2]) - lowest(a) for a in (absorbance, smoothed))
    fringe = FRINGE_SHARE * ndimage.maximum_filter(nearby, round(FRINGE_UM / pixel_um))
    least = np.minimum(fringe, STAIN_SHARE * strength).clip(FAINTEST_STAIN, PLAIN_STAIN)
    # Tissue that is weak in eosin has little chroma for its density.
    greyish = (absorbance[..., 1] > max(6 * FAINTEST_STAIN, 2 * STAIN_SHARE * strength)) & (chroma > FAINTEST_STAIN)
    stained = ((chroma > least) | greyish) & (chroma > 0.12 * highest(absorbance))
    return parts_with(stained, nearby > 2 * FAINTEST_STAIN)


def _ruled_lines(tissue: Marked, pixel_um: float) -> Marked:
    """A coverslip's edge can refract in purple, but no tissue is so thin and so straight for so long."""
    width = EDGE_WIDTH_UM / pixel_um
    lines = np.zeros_like(tissue)
    for box, part, length, breadth in long_parts(tissue & ~wide_parts(tissue, width), EDGE_LENGTH_UM / pixel_um):
        if breadth < 1.5 * width and length > EDGE_LENGTH_UM / pixel_um:
            lines[box] |= part
    return lines


def _folds(absorbance: Floats, stained: Marked, pixel_um: float) -> Marked:
    """A fold is a band of the tissue beside it, two or three times as thick. Crowded nuclei are bluer instead."""
    density, folds = ndimage.uniform_filter(absorbance[..., 1], 2), np.zeros_like(stained)
    if not (dense := stained & (density > 0.9)).any():
        return folds
    beside = ndimage.grey_opening(ndimage.uniform_filter(density, 5), round(FOLD_WIDTH_UM / pixel_um) | 1)
    dense &= (density > 1.7 * beside) & (beside > 0.15)
    for box, part, length, breadth in long_parts(dense, FOLD_LENGTH_UM / pixel_um, margin=6):
        if length < max(FOLD_LENGTH_UM / pixel_um, 4 * breadth):
            continue
        around = ndimage.binary_dilation(part, iterations=6) & ~ndimage.binary_dilation(part, iterations=2)
        if (around := around & stained[box]).any():
            inner, outer = (absorbance[box][chosen].mean(axis=0) for chosen in (part, around))
            if inner[1] > 2 * outer[1] and inner[0] / inner[1] < outer[0] / outer[1] + 0.06:
                folds[box] |= ndimage.binary_dilation(part) & stained[box]
    return folds
