"""Slide -> tissue mask, block by block, and the refusal of slides that cannot be graded."""

import numpy as np
from numpy.typing import NDArray

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.appearance import (
    ABSORBANCE,
    Appearance,
    CellStatistics,
    appearance_of,
    highest,
    lowest,
    per_pixel,
)
from napari_panda.tissue.classification import FAINTEST_STAIN, classify_pixels, fill_pixels, shows_eosin
from napari_panda.tissue.focus import mark_blur
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.ink import pen_pixels
from napari_panda.tissue.mask import SPOILT, Area, TissueMask

MASK_MPP = 8.0
BLOCK_PX, MARGIN_PX, RESCUED_PX = 640, 64, 64
MIN_TISSUE_MM2 = 0.02
LARGEST_SLIDE_MM, LARGEST_SLIDE_MM2 = 300, 12_000
DARK, LIT, LARGEST_LABEL = 40, 60, 16  # of 255
MIN_EOSIN_SHARE = 0.2
MAX_SPOILT_SHARE = 0.5
Box = tuple[slice, ...]  # rows and columns of the overview
ONLY_HE = "Only bright-field H&E slides can be graded."


def find_tissue(slide: Slide) -> TissueMask:
    """Raises RefusedError for a slide that is blank, not H&E, or mostly spoilt."""
    _check_size(slide)
    grid = Grid.covering(slide.size_um, _mask_spacing(slide))
    areas, cells = np.zeros(grid.shape, np.uint8), CellStatistics(grid)

    def survey(rows: slice, columns: slice) -> tuple[int, int] | None:
        """Returns the block's corner, unless it is all white."""
        pixels, unreadable = _read(slide, grid, (rows, columns))
        areas[rows, columns][unreadable] = Area.UNREADABLE
        if pixels.min() == WHITE:
            return None
        cells.add(rows.start, columns.start, pixels)
        return rows.start, columns.start

    def classify(rows: slice, columns: slice) -> int:
        """Returns how many of the block's pixels show eosin."""
        return _classify(slide, grid, appearance, areas, (rows, columns)) if (rows.start, columns.start) in shown else 0

    shown = set(grid.map_blocks(BLOCK_PX, survey))
    _check_bright_field(slide, cells.colour)
    appearance = appearance_of(cells)
    if appearance.lacks_glass:
        raise RefusedError(
            f"The background of {slide.path.name} has a colour that no glass has, so its colours cannot be trusted. "
            "Export or scan it again.",
            "not_he",
        )
    eosin_mm2 = sum(grid.map_blocks(BLOCK_PX, classify)) * grid.cell_mm2
    _check_stain(slide, TissueMask(grid, areas), eosin_mm2)
    mark_blur(slide, grid, areas)
    mask = TissueMask(grid, areas, appearance=appearance)
    _check_spoilt(slide, mask)
    return mask


def _classify(slide: Slide, grid: Grid, appearance: Appearance, areas: NDArray[np.uint8], block: Box) -> int:
    """Fills in a block of `areas`. It looks a margin beyond the block, so that blocks leave no seams."""
    box = _around(block, MARGIN_PX, grid.shape)
    pixels = _read(slide, grid, box)[0]
    glass = per_pixel(appearance.glass, box)
    darker = highest(glass - np.minimum(pixels, glass)) > FAINTEST_STAIN * WHITE
    if not darker.any():
        return 0
    # Only the part that is not bare glass is worth the filters' time.
    found = [np.flatnonzero(darker.any(axis=axis)) for axis in (1, 0)]
    crop = _around(tuple(slice(along[0], along[-1] + 1) for along in found), 8, darker.shape)
    box = tuple(slice(side.start + part.start, side.start + part.stop) for side, part in zip(box, crop, strict=True))
    absorbance = ABSORBANCE[pixels[crop]] - ABSORBANCE[glass[crop]]
    fill = fill_pixels(pixels[crop], appearance.fills)
    pens = appearance.pen_hues
    pen = np.zeros_like(fill) if pens is None else pen_pixels(absorbance, per_pixel(pens, box))
    classes = classify_pixels(absorbance, grid.cell_um, pen, fill, appearance)
    rows, columns = (np.arange(side.start, side.stop) for side in box)
    own = np.outer(*((at >= side.start) & (at < side.stop) for at, side in zip((rows, columns), block, strict=True)))
    own &= areas[box] != Area.UNREADABLE
    np.copyto(areas[box], classes, where=own)
    return int(shows_eosin(absorbance[own & (classes == Area.TISSUE)]).sum())


def _around(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(box, shape, strict=True)
    )


def _check_size(slide: Slide) -> None:
    width, height = (side / 1000 for side in slide.size_um)
    if max(width, height) > LARGEST_SLIDE_MM or width * height > LARGEST_SLIDE_MM2:
        raise RefusedError(
            f"At {slide.mpp:g} µm per pixel, {slide.path.name} would measure {width:.0f} × {height:.0f} mm. "
            f"The limit is {LARGEST_SLIDE_MM} mm long and {LARGEST_SLIDE_MM2:,} mm²: check its pixel size.",
            "too_large",
        )


def _check_bright_field(slide: Slide, colours: Rgb) -> None:
    """Black fill can cover most of a slide too, but then what it leaves is lit in every colour."""
    dark = highest(colours) < DARK
    if dark.mean() > 0.5 and (lowest(colours) > LIT).sum() <= (~dark).sum() / 4:
        kind = "a label mask" if np.percentile(colours, 90) <= 5 and colours[..., 1:].max() < LARGEST_LABEL else None
        raise RefusedError(
            f"{slide.path.name} is not H&E: it has a dark background, like {kind or 'a fluorescence scan'}. {ONLY_HE}",
            "not_he",
        )


def _check_stain(slide: Slide, mask: TissueMask, eosin_mm2: float) -> None:
    if mask.tissue_mm2 < MIN_TISSUE_MM2:
        if mask.mm2(Area.UNREADABLE):
            raise SlideError(f"{slide.path.name} is damaged: its pixels cannot be read. Copy or scan it again.")
        if mask.mm2(Area.OBSCURED) >= MIN_TISSUE_MM2:
            _check_spoilt(slide, mask)
        raise RefusedError(
            f"No H&E-stained tissue was found on {slide.path.name}. "
            f"Check that the scan shows the biopsy, and that {slide.mpp:.3g} µm per pixel is right.",
            "no_tissue",
        )
    if eosin_mm2 < MIN_EOSIN_SHARE * mask.tissue_mm2:
        raise RefusedError(
            f"{slide.path.name} is not H&E: it shows too little eosin, like an immunostain. {ONLY_HE}", "not_he"
        )


def _check_spoilt(slide: Slide, mask: TissueMask) -> None:
    share = mask.mm2(*SPOILT) / (mask.tissue_mm2 + mask.mm2(*SPOILT))
    if share <= MAX_SPOILT_SHARE:
        return
    if mask.mm2(Area.BLUR) > mask.mm2(Area.OBSCURED):
        raise RefusedError(
            f"{share:.0%} of the tissue on {slide.path.name} is out of focus, so it gets no grade. "
            f"Scan it again, or check that {slide.mpp:.3g} µm per pixel is right.",
            "out_of_focus",
        )
    raise RefusedError(
        f"{share:.0%} of the tissue on {slide.path.name} is hidden by ink or dirt, or was not scanned, "
        "so it gets no grade. Clean the glass and scan it again.",
        "spoilt_tissue",
    )


def _mask_spacing(slide: Slide) -> float:
    """A level's own spacing where one is near, since that needs no resampling."""
    spacings = [level.downsample * slide.known_mpp for level in slide.levels]
    return next((mpp for mpp in spacings if 0.9 * MASK_MPP <= mpp <= 1.1 * MASK_MPP), MASK_MPP)


def _read(slide: Slide, grid: Grid, box: Box) -> tuple[Rgb, NDArray[np.bool_]]:
    """The pixels, and those that cannot be read. A box that fails is tried again in parts."""
    top, left = (side.start * grid.cell_um for side in box)
    block = Grid(left, top, grid.cell_um, *(side.stop - side.start for side in box))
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
