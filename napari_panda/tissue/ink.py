"""Ink and dirt in an overview, and the tissue that they hide."""

import numpy as np
from scipy import ndimage

from napari_panda.tissue.appearance import Floats, highest, hue, lowest
from napari_panda.tissue.morphology import Marked, bridged, grown, large_parts, parts_with, shrunk, wide_parts

MIN_INK_MM2, MIN_DIRT_MM2 = 0.002, 0.001
MARGIN_INK_UM = 110  # narrower ink along the tissue's edge marks a margin, and hides nothing
HIDDEN_REACH_UM = 250  # how far tissue is taken to go on under whatever covers it
WIDEST_CORE_UM = 1000
SAME_HUE = 0.07
TEXTURE_PX, TISSUE_TEXTURE = 7, 0.018


def pen_pixels(absorbance: Floats, pen_hues: Floats) -> Marked:
    """`pen_hues` has, for each pixel, the hue of a pen nearby, or zeros."""
    marked = highest(pen_hues) > 0
    marked[marked] = np.linalg.norm(hue(absorbance[marked]) - pen_hues[marked], axis=-1) < SAME_HUE
    return marked


def foreign_matter(
    absorbance: Floats, smoothed: Floats, pixel_um: float, pen: Marked, blueness: float
) -> tuple[Marked, Marked]:
    """Ink, and dirt. Green and blue pens absorb more red than any stain does, and black ones absorb everything."""
    per_mm2 = (1000 / pixel_um) ** 2
    red, green, blue = np.moveaxis(absorbance, -1, 0)
    density = highest(absorbance)
    grey = (density > 0.35) & (density - lowest(absorbance) < 0.15 * density)
    grey &= highest(smoothed) - lowest(smoothed) < 0.25 * highest(smoothed)
    coloured = (red > 1.2 * green + 0.04) | ((green > 1.3) & (red < 0.13 * green) & (blue > 0.75 * green))
    ink = large_parts(coloured | pen | (grey & (density > 1.3)), MIN_INK_MM2 * per_mm2)
    if ink.any():  # over pink tissue, the same ink looks greyish
        red, green, blue = np.moveaxis(smoothed, -1, 0)
        dulled = (red > max(0.78, blueness + 0.3) * green) & ((blue > 0.78 * green) | (red > 1.1 * green))
        dulled &= density > 0.12
        ink = grown(parts_with(ink | grey | dulled, ink), 1)
    return ink, large_parts(grey & ~ink, MIN_DIRT_MM2 * per_mm2)


def tissue_under_pale_ink(absorbance: Floats, ink: Marked, stained: Marked, pixel_um: float) -> Marked:
    """Over tissue, a pale blue or violet pen looks like stain. It shows on the glass at either side of the core."""
    strokes = shrunk(ink, round(MARGIN_INK_UM / pixel_um / 2))
    if not strokes.any():
        return strokes
    between = bridged(wide_parts(ink, MARGIN_INK_UM / pixel_um), WIDEST_CORE_UM / pixel_um)
    as_dark = (absorbance >= 0.7 * np.median(absorbance[strokes], axis=0)).all(axis=-1)
    return wide_parts(between & as_dark, 5) & stained


def obscured_tissue(smoothed: Floats, cover: Marked, ink: Marked, tissue: Marked, pixel_um: float) -> Marked:
    """The part of `cover` that lies within the tissue, runs into it, or lets tissue show through."""
    if not cover.any():
        return cover
    obscured = cover & bridged(tissue, MARGIN_INK_UM / pixel_um)
    if (wide := wide_parts(cover, MARGIN_INK_UM / pixel_um)).any():
        contact = wide & grown(wide_parts(tissue, 5), 2)
        if contact.any():
            obscured |= parts_with(
                wide & (ndimage.distance_transform_edt(~contact) < HIDDEN_REACH_UM / pixel_um), contact
            )
        obscured |= _shows_through(smoothed, wide & ink)
    return obscured


def _shows_through(smoothed: Floats, ink: Marked) -> Marked:
    """On glass, ink varies only in thickness. Tissue beneath it makes its hue vary too."""
    if not (inside := shrunk(ink, TEXTURE_PX // 2 + 2)).any():
        return inside
    mean = ndimage.uniform_filter(smoothed, (TEXTURE_PX, TEXTURE_PX, 1))
    aside = np.square(smoothed).sum(axis=-1) - np.square((smoothed * hue(mean)).sum(axis=-1))
    varied = inside & (ndimage.uniform_filter(aside, TEXTURE_PX) > TISSUE_TEXTURE**2) & (highest(mean) < 2.5)
    return wide_parts(varied, TEXTURE_PX + 2)
