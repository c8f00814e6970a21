"""Cutting one source into a zarr group. This runs in worker processes, so it imports no torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
import zarr
from numpy.typing import NDArray
from PIL import Image
from zarr.codecs import BloscCodec

from napari_panda.errors import RefusedError
from napari_panda.files import replacing
from napari_panda.slides.colour import on_background, to_srgb
from napari_panda.slides.slide import open_slide
from napari_panda.slides.source import Rgb
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.mask import TissueMask
from napari_panda.tissue.outline import restricted
from napari_panda.tissue.tiles import Tiling, cover_image, plan_tiles, read_tiles
from training.data.masks import MASK_VALUES, MIN_TISSUE, mask_shares
from training.data.sources import LabelledSlide, Source, TileSet

TILES_PER_FILE = 256
INSIDE_REGION = 0.6
Fault = tuple[str, str]  # cause, action


def cut(job: tuple[Source, Path], tiling: Tiling, shifts: tuple[float, ...], coarsest_mpp: float) -> None:
    """Writes the job's folder whole or not at all. Raises PandaError if its source cannot be used."""
    source, target = job
    with replacing(target) as draft:
        writer = _Writer(draft, tiling.tile_px)
        if isinstance(source, TileSet) and source.region:
            _cut_region(source, tiling, coarsest_mpp, writer)
        elif isinstance(source, TileSet):
            _cut_images(source, tiling, coarsest_mpp, writer)
        else:
            _cut_slide(source, tiling, shifts, coarsest_mpp, writer)
        writer.finish()


class _Writer:
    """The arrays: `tiles`, and `index` with each tile's grid number, share of tissue and shares of mask values."""

    def __init__(self, path: Path, px: int) -> None:
        self._group = zarr.open_group(path, mode="w")
        self._tiles = self._group.create_array(
            "tiles",
            shape=(0, px, px, 3),
            chunks=(1, px, px, 3),
            shards=(TILES_PER_FILE, px, px, 3),
            dtype="uint8",
            compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle", typesize=3),
        )
        self._rows: list[NDArray] = []
        self._pending: list[Rgb] = []
        self.faults: list[Fault] = []

    def add(self, tiles: Rgb, grid: int, tissue: NDArray, shares: NDArray) -> None:
        self._rows.append(np.column_stack([np.full(len(tiles), grid), tissue, shares]))
        self._pending += list(tiles)
        while len(self._pending) >= TILES_PER_FILE:
            self._flush()

    def finish(self) -> None:
        if self._pending:
            self._flush()
        if not self._tiles.shape[0]:
            raise RefusedError(
                "; ".join(cause for cause, _ in self.faults) or "it gives no tile: it is too small, or cannot be read"
            )
        self._group.create_array("index", data=np.concatenate(self._rows).astype(np.float32))
        self._group.attrs["faults"] = list(dict.fromkeys(self.faults))

    def _flush(self) -> None:
        self._tiles.append(np.stack(self._pending[:TILES_PER_FILE]))
        del self._pending[:TILES_PER_FILE]


def _cut_slide(
    source: LabelledSlide, tiling: Tiling, shifts: tuple[float, ...], coarsest_mpp: float, writer: _Writer
) -> None:
    with open_slide(source.path, source.mpp) as slide:
        _check_resolution(slide.known_mpp, coarsest_mpp)
        tissue_mask = find_tissue(slide)
        if source.excluded:
            rest = shapely.box(0, 0, *slide.size_um).difference(shapely.from_wkb(source.excluded))
            tissue_mask = _within(tissue_mask, rest)
        for grid, shift in enumerate(shifts):
            plan = plan_tiles(slide, tissue_mask, tiling, shift)
            shares = np.zeros((len(plan.cells), MASK_VALUES), np.float32)
            if source.mask and tiling.layout == "bag":
                try:
                    shares = mask_shares(source.mask, slide.size_um, plan)
                except (OSError, ValueError, RuntimeError, IndexError) as error:
                    writer.faults.append((f"{source.mask.name} cannot be used: {error}", "kept without its mask"))
            size = tiling.sheet_side**2 if tiling.is_mosaic else TILES_PER_FILE
            for number, (tiles, readable) in enumerate(read_tiles(slide, plan, size)):
                batch = slice(number * size, (number + 1) * size)
                writer.add(tiles[readable], grid, plan.tissue[batch][readable], shares[batch][readable])
                if not readable.all():
                    writer.faults.append(("some of its tissue cannot be read", "kept without those tiles"))
                if tiling.is_mosaic:
                    break


def _cut_region(source: TileSet, tiling: Tiling, coarsest_mpp: float, writer: _Writer) -> None:
    """A tile belongs to the region if most of its tissue does. A shifted grid gives small regions a second chance."""
    _check_resolution(source.mpp, coarsest_mpp)
    with open_slide(source.paths[0], source.mpp) as slide:
        whole = find_tissue(slide)
        drawn = _within(whole, shapely.from_wkb(source.region))
        for shift in (0, 0.5):
            plan = plan_tiles(slide, drawn, tiling, shift)
            tissue = whole.tissue_share(plan.grid)[tuple(plan.cells.T)]
            inside = (plan.tissue >= INSIDE_REGION * tissue) & (tissue >= MIN_TISSUE)
            plan = replace(plan, cells=plan.cells[inside], tissue=tissue[inside])
            for number, (tiles, readable) in enumerate(read_tiles(slide, plan, TILES_PER_FILE)):
                shares = plan.tissue[number * TILES_PER_FILE :][: len(tiles)][readable]
                writer.add(tiles[readable], 0, shares, np.zeros((len(shares), MASK_VALUES)))


def _within(mask: TissueMask, outline: shapely.Geometry) -> TissueMask:
    if not (part := restricted(mask, outline)).tissue_mm2:
        raise RefusedError("its regions hold no tissue to learn from")
    return part


def _cut_images(source: TileSet, tiling: Tiling, coarsest_mpp: float, writer: _Writer) -> None:
    _check_resolution(source.mpp, coarsest_mpp)
    for path in source.paths:
        try:
            with Image.open(path) as image:
                pixels = to_srgb(image.info.get("icc_profile"))(on_background(image))
        except (OSError, Image.DecompressionBombError):
            writer.faults.append((f"{path} is not a readable image", "kept without it"))
            continue
        tiles = cover_image(pixels, source.mpp, tiling, overlap=0.5)
        writer.add(tiles, 0, np.ones(len(tiles)), np.zeros((len(tiles), MASK_VALUES)))


def _check_resolution(mpp: float, coarsest_mpp: float) -> None:
    if mpp > coarsest_mpp:
        raise RefusedError(f"at {mpp:.3g} µm per pixel it is coarser than the recipe's limit of {coarsest_mpp:g}")
