"""Finding tissue that is out of focus."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from napari_panda.errors import SlideError
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import Rgb
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import GRADED, Area

FINER = 4  # focus is judged at a quarter of the mask's spacing, about 2 µm/px
COARSEST_MPP = 2.5
CELL = 12  # mask pixels
BLOCK = 6  # cells
MIN_SHARPNESS = 0.25
MIN_CONTRAST = 1.5  # of 255
NOISE = 1.0  # of rounding to whole values
FEWEST_CELLS = 3


def mark_blur(slide: Slide, grid: Grid, areas: NDArray[np.uint8]) -> None:
    """Changes blurred tissue in `areas` to BLUR."""
    if slide.known_mpp > COARSEST_MPP:
        return
    cells = Grid.covering(grid.size_um, CELL * grid.cell_um)
    share = cells.share_of(areas, grid.cell_um, GRADED)
    scores = np.ones(cells.shape, np.float32)

    def score(rows: slice, columns: slice) -> None:
        if len(judged := np.argwhere(share[rows, columns] > 0.2) + (rows.start, columns.start)):  # noqa: RUF005
            (top, left), (bottom, right) = judged.min(axis=0), judged.max(axis=0) + 1
            size = (right - left) * CELL * FINER, (bottom - top) * CELL * FINER
            with suppress(SlideError):  # grading will meet it again, and count it as lost
                pixels = slide.read(left * cells.cell_um, top * cells.cell_um, *size, grid.cell_um / FINER)
                scores[top:bottom, left:right] = sharpness(pixels)

    cells.map_blocks(BLOCK, score)
    # Cells without any structure say nothing themselves, and go with the blurred ones that they touch.
    labels, count = ndimage.label(~(scores >= MIN_SHARPNESS) & (share > 0.2), np.ones((3, 3)))
    blurred = (np.bincount(labels[scores < MIN_SHARPNESS], minlength=count + 1) >= FEWEST_CELLS)[labels] & (labels > 0)
    blurred |= ndimage.binary_dilation(blurred, np.ones((3, 3))) & (share <= 0.2)  # the slivers at its border
    for row, column in np.argwhere(blurred) * CELL:
        cell = areas[row : row + CELL, column : column + CELL]
        cell[np.isin(cell, GRADED)] = Area.BLUR


def sharpness(pixels: Rgb) -> NDArray[np.float32]:
    """For each cell, detail the size of nuclei over detail four times as large. Pale and dark stains score alike."""
    green = Image.fromarray(pixels).getchannel("G")
    fine, coarse = _detail(green, CELL * FINER), _detail(green.reduce(FINER), CELL)
    fine = np.sqrt((fine**2 - NOISE**2).clip(0))
    return np.where(coarse > MIN_CONTRAST, fine / coarse.clip(MIN_CONTRAST), np.float32("nan"))


def _detail(image: Image.Image, cell: int) -> NDArray[np.float32]:
    """The root mean square of second differences, in each cell."""
    rows, columns = image.height // cell, image.width // cell
    cells = np.asarray(image).reshape(rows, cell, columns, cell).swapaxes(1, 2).astype(np.float32)
    return np.sqrt(sum(np.square(np.diff(cells, 2, axis)).mean(axis=(2, 3)) for axis in (2, 3)))
