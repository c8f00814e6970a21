"""The tiler that training and grading share."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy import ndimage

from napari_panda.errors import SlideError
from napari_panda.slides.blocks import resample
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.grid import Cells, Grid
from napari_panda.tissue.mask import MASKED, Area, TissueMask

MOSAIC_INK_MM2 = 0.05  # specks stay, so that a clean slide's mosaic is exactly the published one
_IS_MASKED = np.isin(list(Area), MASKED)


class Tiling(BaseModel):
    """How a model's tiles are cut and chosen.

    A bag holds every tile with enough tissue. Mosaics follow the papers: the slide is padded evenly to whole tiles,
    and the darkest tiles fill the first mosaic, whatever they show.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    layout: Literal["bag", "sheet"] = "bag"
    mpp: float = Field(1.0, ge=0.1, le=16)
    tile_px: int = Field(128, ge=16, le=1024)
    margin_px: int = Field(0, ge=0)  # of a bag's tile: context that it shares with its neighbours
    sheet_side: int = Field(8, ge=1, le=16)  # in tiles
    by_columns: bool = False  # whether a mosaic is filled column by column, and not row by row
    min_tissue: float = Field(0.1, gt=0, le=1)  # the share of a tile that makes it a tissue tile
    level_tolerance: float = Field(0.0, ge=0, le=0.5)  # a level this near to `mpp` is used as it is

    @model_validator(mode="after")
    def _margin_fits(self) -> Self:
        if self.margin_px and (self.is_mosaic or 4 * self.margin_px > self.tile_px):
            raise ValueError("a margin needs the bag layout, and is at most a quarter of the tile")
        return self

    @property
    def is_mosaic(self) -> bool:
        """Recipes and model files call a mosaic a sheet."""
        return self.layout == "sheet"

    @property
    def slots(self) -> NDArray[np.intp]:
        """Where each tile goes in a mosaic, counted row by row."""
        places = np.arange(self.sheet_side**2).reshape(self.sheet_side, -1)
        return (places.T if self.by_columns else places).ravel()

    def spacing_on(self, slide: Slide) -> float:
        spacings = (level.downsample * slide.known_mpp for level in slide.levels)
        return next((mpp for mpp in spacings if abs(mpp / self.mpp - 1) <= self.level_tolerance), self.mpp)


@dataclass(frozen=True)
class TilePlan:
    grid: Grid  # a tile is its cell and a margin around it
    tile_px: int
    mpp: float
    cells: Cells  # row by row for a bag; darkest first for mosaics
    tissue: NDArray[np.float32]  # each tile's share of tissue
    mask: TissueMask
    masks_ink: bool  # and fill, so that no network sees them


def plan_tiles(slide: Slide, mask: TissueMask, tiling: Tiling, shift: float = 0.0) -> TilePlan:
    """`shift` moves the grid by that share of a tile."""
    mpp = tiling.spacing_on(slide)
    padding = [(-round(side / mpp) % tiling.tile_px) // 2 if tiling.is_mosaic else 0 for side in slide.size_um]
    cell_px = tiling.tile_px - 2 * tiling.margin_px
    x, y = (-(pixels + round(shift * cell_px)) * mpp for pixels in padding)
    grid = Grid.covering(slide.size_um, cell_px * mpp, x, y)
    tissue = mask.tissue_share(grid)
    # A piece too small to fill its share of any tile still gets the tile that holds most of it.
    chosen = (tissue >= tiling.min_tissue) | ((tissue > 0) & (tissue == ndimage.maximum_filter(tissue, 3)))
    masks_ink = mask.mm2(*MASKED) > (0 if tiling.layout == "bag" else MOSAIC_INK_MM2)
    plan = TilePlan(grid, tiling.tile_px, mpp, np.argwhere(chosen), tissue[chosen], mask, masks_ink)
    if tiling.layout == "bag":
        return plan
    cells, count = plan.cells, tiling.sheet_side**2
    if not mask.partial:  # a coarse look rules out most of the glass
        cells = _darkest_first(slide, plan, math.ceil(grid.cell_um / mask.grid.cell_um), np.argwhere(tissue >= 0))
        cells = cells[(np.arange(len(cells)) < 2 * count) | chosen[tuple(cells.T)]]
    cells = _darkest_first(slide, plan, tiling.tile_px, np.unique(cells, axis=0))
    cells = cells[(np.arange(len(cells)) < count) | chosen[tuple(cells.T)]]
    return replace(plan, cells=cells, tissue=tissue[tuple(cells.T)])


def read_tiles(slide: Slide, plan: TilePlan, batch: int, first: int = 0) -> Iterator[tuple[Rgb, NDArray[np.bool_]]]:
    """The plan's tiles in batches, and which of them could be read (the others are white). Reads one batch ahead.

    `first` gives the first batch another size.
    """
    corners = plan.grid.centres(plan.cells) - plan.tile_px * plan.mpp / 2
    batches = np.split(corners, range(first or batch, len(corners), batch))
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(_read_batch, slide, plan, batches[0], plan.tile_px, plan.mpp)
        for following in batches[1:]:
            current, ahead = ahead, reader.submit(_read_batch, slide, plan, following, plan.tile_px, plan.mpp)
            yield current.result()
        yield ahead.result()


def assemble_mosaic(tiles: Rgb, tiling: Tiling) -> Rgb:
    """White tiles make up any shortfall."""
    px, side = tiles.shape[1], tiling.sheet_side
    slots = np.full((side * side, px, px, 3), WHITE, np.uint8)
    slots[tiling.slots[: len(tiles)]] = tiles
    return slots.reshape(side, side, px, px, 3).swapaxes(1, 2).reshape(side * px, side * px, 3)


def cover_image(image: Rgb, mpp: float, tiling: Tiling, overlap: float = 0.0) -> Rgb:
    """Tiles that cover a loose image evenly. One smaller than a tile is mirrored out to size."""
    px = tiling.tile_px
    height, width = (max(1, round(side * mpp / tiling.mpp)) for side in image.shape[:2])
    shortfall = [max(0, px - side) for side in (height, width)]
    padding = [(short // 2, short - short // 2) for short in shortfall]
    image = np.pad(resample(image, width, height), [*padding, (0, 0)], mode="symmetric")
    tops, lefts = (
        np.linspace(0, side - px, 1 + math.ceil((side - px) / (px * (1 - overlap)))).round().astype(int)
        for side in image.shape[:2]
    )
    return np.stack([image[top : top + px, left : left + px] for top in tops for left in lefts])


def _read_batch(
    slide: Slide, plan: TilePlan, corners: NDArray[np.float64], px: int, mpp: float
) -> tuple[Rgb, NDArray[np.bool_]]:
    """Tiles as a network is to see them: on clear glass, in a stain of usual strength, and without ink."""
    tiles = np.full((len(corners), px, px, 3), WHITE, np.uint8)
    readable = np.ones(len(corners), bool)
    for index, (x, y) in enumerate(corners):
        try:
            tiles[index] = slide.read(x, y, px, px, mpp)
        except SlideError:
            readable[index] = False
            continue
        if appearance := plan.mask.appearance:
            tiles[index] = appearance.balanced(tiles[index], x + px * mpp / 2, y + px * mpp / 2)
        if plan.masks_ink:
            tiles[index][_IS_MASKED[plan.mask.sampled(Grid(x, y, mpp, px, px))]] = WHITE
    return tiles, readable


def _darkest_first(slide: Slide, plan: TilePlan, px: int, cells: Cells) -> Cells:
    """By the RGB sum of each tile, read at `px` pixels. An unreadable tile counts as white."""
    batches = np.split(plan.grid.corners(cells), range(64, len(cells), 64))
    tiles = (_read_batch(slide, plan, corners, px, plan.grid.cell_um / px)[0] for corners in batches)
    sums = np.concatenate([batch.reshape(len(batch), -1).sum(axis=1, dtype=np.uint32) for batch in tiles])
    return cells[np.argsort(sums, kind="stable")]
