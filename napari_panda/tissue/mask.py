"""Where the tissue is, and what was left out."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.grid import Grid

MASK_MPP = 8.0
BLOCK_PX = 256
MIN_PIECE_MM2 = 0.005
MIN_TISSUE_MM2 = 0.02
MIN_INK_MM2 = 0.002
LARGEST_LUMEN_MM2 = 0.01
LARGEST_SLIDE_MM = 300
MIN_STAIN = 8  # how much more green than red or blue light the palest tissue absorbs, out of 255
DARK = 40


class Area(IntEnum):
    GLASS = 0
    TISSUE = 1
    INK = 2
    UNREADABLE = 3


@dataclass(frozen=True)
class TissueMask:
    grid: Grid
    areas: NDArray[np.uint8]  # an Area for each cell of the grid
    partial: bool = False  # limited to a region of the slide

    def mm2(self, area: Area) -> float:
        return np.count_nonzero(self.areas == area) * self.grid.cell_mm2

    def tissue_share(self, tiles: Grid) -> NDArray[np.float32]:
        """For each cell of a coarser grid, the share of it that is tissue."""
        return tiles.share_of(self.areas == Area.TISSUE, self.grid.cell_um)


def find_tissue(slide: Slide) -> TissueMask:
    """Raises RefusedError for a slide that is blank or not bright-field."""
    if max(slide.size_um) > LARGEST_SLIDE_MM * 1000:
        raise RefusedError(
            f"At {slide.mpp:g} µm per pixel, {slide.path.name} would be {max(slide.size_um) / 1000:.0f} mm long. "
            f"The limit is {LARGEST_SLIDE_MM} mm: check its pixel size."
        )
    grid = Grid.covering(slide.size_um, _mask_spacing(slide))
    overview, unreadable = _read_overview(slide, grid)
    inside = overview[:-1, :-1][~unreadable[:-1, :-1]]
    dark = inside.max(axis=-1, initial=0) < DARK
    if dark.size and dark.mean() > 0.5 and (inside.min(axis=-1) > 200).mean() < 0.02:
        raise RefusedError(
            f"{slide.path.name} has a dark background, like a fluorescence scan or a label mask. "
            "Only bright-field H&E slides can be graded."
        )
    areas = classify_pixels(overview, grid.cell_mm2)
    areas[unreadable] = Area.UNREADABLE
    mask = TissueMask(grid, areas)
    if mask.mm2(Area.TISSUE) < MIN_TISSUE_MM2:
        if unreadable.any():
            raise SlideError(f"{slide.path.name} is damaged: its pixels cannot be read. Copy or scan it again.")
        raise RefusedError(
            f"No H&E-stained tissue was found on {slide.path.name}. "
            f"Check that the scan shows the biopsy, and that {slide.mpp:.3g} µm per pixel is right."
        )
    return mask


def classify_pixels(overview: Rgb, pixel_mm2: float) -> NDArray[np.uint8]:
    """Both haematoxylin and eosin absorb green most; glass absorbs no colour, and pen inks absorb red or all."""
    red, green, blue = _white_balanced(overview)
    brightest = np.maximum(red, blue)
    ink = (green - red > 12) | ((green > red) & (blue - red > 60)) | ((brightest < 70) & (brightest - green < 15))
    ink = ndimage.binary_dilation(_large_parts(ink, MIN_INK_MM2 / pixel_mm2), iterations=2)
    stained = ((red + blue) // 2 - green >= MIN_STAIN) & ~ink
    stained = _large_parts(stained, MIN_PIECE_MM2 / pixel_mm2)
    tissue = ~_large_parts(~stained, LARGEST_LUMEN_MM2 / pixel_mm2)
    return np.where(ink, np.uint8(Area.INK), tissue.astype(np.uint8))


def _white_balanced(overview: Rgb) -> list[NDArray[np.int16]]:
    """The colour planes, less the tint of the glass."""
    sample = overview[::4, ::4].reshape(-1, 3).astype(np.int16)
    glass = sample[(sample.min(axis=1) > 200) & (sample.min(axis=1) < WHITE)]
    tint = np.zeros(3, np.int16)
    if len(glass) > len(sample) / 2:
        tint = np.median(glass - glass[:, 1:2], axis=0).astype(np.int16)
    return [overview[..., channel] - tint[channel] for channel in range(3)]


def _large_parts(mask: NDArray[np.bool_], min_pixels: float) -> NDArray[np.bool_]:
    labels, _ = ndimage.label(mask)
    large = np.bincount(labels.ravel()) >= min_pixels
    large[0] = False
    return large[labels]


def _mask_spacing(slide: Slide) -> float:
    """A level's own spacing where one is near, since that needs no resampling."""
    spacings = [level.downsample * slide.known_mpp for level in slide.levels]
    return next((mpp for mpp in spacings if 0.9 * MASK_MPP <= mpp <= 1.1 * MASK_MPP), MASK_MPP)


def _read_overview(slide: Slide, grid: Grid) -> tuple[Rgb, NDArray[np.bool_]]:
    overview = np.full((*grid.shape, 3), WHITE, np.uint8)
    unreadable = np.zeros(grid.shape, bool)
    for rows, columns in grid.blocks(BLOCK_PX):
        height, width = unreadable[rows, columns].shape
        try:
            corner = columns.start * grid.cell_um, rows.start * grid.cell_um
            overview[rows, columns] = slide.read(*corner, width, height, grid.cell_um)
        except SlideError:
            unreadable[rows, columns] = True
    return overview, unreadable
