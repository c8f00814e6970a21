"""Slide -> tissue mask, block by block, and the refusal of slides that cannot be graded."""

import numpy as np
from numpy.typing import NDArray

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.colours import classify_pixels, glass_tint, shows_eosin
from napari_panda.tissue.focus import mark_blur
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import Area, TissueMask

MASK_MPP = 8.0
BLOCK_PX, MARGIN_PX, RESCUED_PX = 640, 64, 64
MIN_TISSUE_MM2 = 0.02
LARGEST_SLIDE_MM, LARGEST_SLIDE_MM2 = 300, 12_000
DARK, LARGEST_LABEL, CLEAR = 40, 16, 248
MIN_EOSIN_SHARE = 0.3
MOST_BLURRED_SHARE = 0.5
ONLY_HE = "Only bright-field H&E slides can be graded."


def find_tissue(slide: Slide) -> TissueMask:
    """Raises RefusedError for a slide that is blank, not H&E, or mostly out of focus."""
    _check_size(slide)
    tint = _check_background(slide)
    grid = Grid.covering(slide.size_um, _mask_spacing(slide))
    areas = np.zeros(grid.shape, np.uint8)

    def classify(rows: slice, columns: slice) -> int:
        """Returns how many of the block's pixels show eosin."""
        top, left = max(rows.start - MARGIN_PX, 0), max(columns.start - MARGIN_PX, 0)
        height, width = areas[top : rows.stop + MARGIN_PX, left : columns.stop + MARGIN_PX].shape
        pixels, unreadable = _read(slide, Grid(left * grid.cell_um, top * grid.cell_um, grid.cell_um, height, width))
        if pixels.min() >= CLEAR and not unreadable.any():
            return 0
        found = classify_pixels(pixels, grid.cell_um, tint)
        found[unreadable] = Area.UNREADABLE
        own = slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)
        areas[rows, columns] = found[own]
        return int(shows_eosin(pixels[own][found[own] == Area.TISSUE]).sum())

    eosin_mm2 = sum(grid.map_blocks(BLOCK_PX, classify)) * grid.cell_mm2
    _check_stain(slide, TissueMask(grid, areas), eosin_mm2)
    mark_blur(slide, grid, areas)
    mask = TissueMask(grid, areas)
    if (blurred := mask.mm2(Area.BLUR) / mask.mm2(Area.TISSUE, Area.BLUR)) > MOST_BLURRED_SHARE:
        raise RefusedError(
            f"{blurred:.0%} of the tissue on {slide.path.name} is out of focus, so it gets no grade. "
            f"Scan it again, or check that {slide.mpp:.3g} µm per pixel is right."
        )
    return mask


def _check_size(slide: Slide) -> None:
    width, height = (side / 1000 for side in slide.size_um)
    if max(width, height) > LARGEST_SLIDE_MM or width * height > LARGEST_SLIDE_MM2:
        raise RefusedError(
            f"At {slide.mpp:g} µm per pixel, {slide.path.name} would measure {width:.0f} × {height:.0f} mm. "
            f"The limit is {LARGEST_SLIDE_MM} mm long and {LARGEST_SLIDE_MM2:,} mm²: check its pixel size."
        )


def _check_background(slide: Slide) -> NDArray[np.int16]:
    """Returns the tint of the glass."""
    try:
        thumbnail = slide.thumbnail(256)
    except SlideError:
        return np.zeros(3, np.int16)
    brightest = thumbnail.max(axis=-1)
    if (brightest < DARK).mean() > 0.5 and (thumbnail.min(axis=-1) > 200).mean() < 0.02:
        kind = "a label mask" if brightest.max() <= LARGEST_LABEL else "a fluorescence scan"
        raise RefusedError(f"{slide.path.name} is not H&E: it has a dark background, like {kind}. {ONLY_HE}")
    return glass_tint(thumbnail)


def _check_stain(slide: Slide, mask: TissueMask, eosin_mm2: float) -> None:
    if (tissue_mm2 := mask.mm2(Area.TISSUE)) < MIN_TISSUE_MM2:
        if mask.mm2(Area.UNREADABLE):
            raise SlideError(f"{slide.path.name} is damaged: its pixels cannot be read. Copy or scan it again.")
        raise RefusedError(
            f"No H&E-stained tissue was found on {slide.path.name}. "
            f"Check that the scan shows the biopsy, and that {slide.mpp:.3g} µm per pixel is right."
        )
    if eosin_mm2 < MIN_EOSIN_SHARE * tissue_mm2:
        raise RefusedError(f"{slide.path.name} is not H&E: it shows too little eosin, like an immunostain. {ONLY_HE}")


def _mask_spacing(slide: Slide) -> float:
    """A level's own spacing where one is near, since that needs no resampling."""
    spacings = [level.downsample * slide.known_mpp for level in slide.levels]
    return next((mpp for mpp in spacings if 0.9 * MASK_MPP <= mpp <= 1.1 * MASK_MPP), MASK_MPP)


def _read(slide: Slide, block: Grid) -> tuple[Rgb, NDArray[np.bool_]]:
    """The pixels, and those that cannot be read. A block that fails is tried again in parts."""
    unreadable = np.zeros(block.shape, bool)
    try:
        return slide.read(block.x, block.y, block.columns, block.rows, block.cell_um), unreadable
    except SlideError:
        pixels = np.full((*block.shape, 3), WHITE, np.uint8)
    for rows, columns in block.blocks(RESCUED_PX):
        try:
            corner = block.x + columns.start * block.cell_um, block.y + rows.start * block.cell_um
            height, width = unreadable[rows, columns].shape
            pixels[rows, columns] = slide.read(*corner, width, height, block.cell_um)
        except SlideError:
            unreadable[rows, columns] = True
    return pixels, unreadable
