import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_panda as panda
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import Area
from napari_panda.tissue.tiles import Tiling, assemble_mosaic, cover_image, plan_tiles, read_tiles
from tests.helpers import PINK, glass


def test_the_tissue_of_a_biopsy_is_found(biopsy, biopsy_path):
    found = find_tissue(panda.open_slide(biopsy_path)).mm2(Area.TISSUE)
    assert found == pytest.approx((biopsy.regions > 0).sum() / 1e6, rel=0.1)


@pytest.mark.parametrize("colour", [(243, 228, 238), PINK, (70, 20, 100)], ids=["pale", "usual", "dark"])
def test_a_small_piece_yields_tiles_however_it_is_stained(slide_file, colour):
    image = glass()
    image[100:280, 200:380] = colour
    slide = panda.open_slide(slide_file(image))
    plan = plan_tiles(slide, find_tissue(slide), Tiling())
    assert plan.tissue.sum() * plan.grid.cell_mm2 == pytest.approx(0.18**2, rel=0.2)


@pytest.mark.parametrize("ink", [(30, 140, 110), (30, 60, 170), (25, 25, 30)], ids=["green", "blue", "black"])
def test_ink_is_left_out(slide_file, ink):
    image = glass()
    image[100:400, 50:350], image[100:400, 450:750] = PINK, ink
    mask = find_tissue(panda.open_slide(slide_file(image)))
    assert (mask.areas[30, 25], mask.areas[30, 75]) == (Area.TISSUE, Area.INK)
    assert mask.mm2(Area.TISSUE) == pytest.approx(0.09, rel=0.1)


@pytest.mark.parametrize(
    ("colour", "cause"),
    [
        ((245, 245, 245), "No H&E"),
        ((240, 228, 240), "No H&E"),
        ((150, 150, 150), "No H&E"),
        ((3, 0, 0), "dark background"),
    ],
    ids=["glass", "tinted glass", "grey", "label mask"],
)
def test_a_slide_without_tissue_is_refused(slide_file, colour, cause):
    with pytest.raises(panda.RefusedError, match=cause):
        find_tissue(panda.open_slide(slide_file(np.full((512, 512, 3), colour, np.uint8))))


def test_tiles_cover_the_same_tissue_at_any_scanning_resolution(slide_file):
    plans = []
    for mpp in (0.25, 1.0):
        image = glass(round(512 / mpp), round(640 / mpp))
        image[round(128 / mpp) : round(384 / mpp), round(256 / mpp) : round(512 / mpp)] = PINK
        slide = panda.open_slide(slide_file(image, mpp, name=f"{mpp}.tiff"))
        plans.append(plan_tiles(slide, find_tissue(slide), Tiling()))
    assert plans[0].cells.tolist() == plans[1].cells.tolist() == [[1, 2], [1, 3], [2, 2], [2, 3]]


def test_the_first_mosaic_is_the_papers(biopsy, slide_file):
    """Against the recipe written out plainly: pad evenly with white, cut, take the darkest."""
    image = biopsy.image[:-16, :-48]
    pads = [(-side % 192 // 2, -side % 192 - -side % 192 // 2) for side in image.shape[:2]]
    padded = np.pad(image, [*pads, (0, 0)], constant_values=255)
    tiles = padded.reshape(padded.shape[0] // 192, 192, -1, 192, 3).swapaxes(1, 2).reshape(-1, 192, 192, 3)
    darkest = tiles[np.argsort(tiles.sum(axis=(1, 2, 3)), kind="stable")[:16]]

    slide = panda.open_slide(slide_file(image, mpp=1.94))
    tiling = Tiling(layout="sheet", mpp=2, tile_px=192, sheet_side=4, level_tolerance=0.12)
    ours, _ = next(read_tiles(slide, plan_tiles(slide, find_tissue(slide), tiling), 16))
    assert np.array_equal(
        assemble_mosaic(ours, Tiling(sheet_side=4)), np.vstack([np.hstack(darkest[i : i + 4]) for i in range(0, 16, 4)])
    )


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(2, 9), st.integers(0, 8))
def test_shares_of_cells_add_up_to_the_marked_area(seed, cell, shift):
    marked = np.random.default_rng(seed).random((37, 53)) < 0.4
    grid = Grid.covering((53, 37), cell, -shift, -shift)
    assert grid.share_of(marked, 1.0).sum() * cell**2 == pytest.approx(marked.sum(), rel=1e-4)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0.23, 1.0, 2.0]))
def test_any_image_is_covered_by_whole_tiles_to_its_far_corner(height, width, mpp):
    image = np.zeros((height, width, 3), np.uint8)
    image[-(height // 4 + 1) :, -(width // 4 + 1) :] = 255
    tiles = cover_image(image, mpp, Tiling(tile_px=64))
    assert tiles.shape[1:] == (64, 64, 3)
    assert tiles[-1].max() > 0


def test_a_margin_is_context_around_the_cell(biopsy, slide_file):
    slide = panda.open_slide(slide_file(biopsy.image), mpp=1)
    plan = plan_tiles(slide, find_tissue(slide), Tiling(tile_px=96, margin_px=16))
    tiles, _ = next(read_tiles(slide, plan, 999))
    top, left = plan.cells[len(tiles) // 2] * 64
    assert np.array_equal(tiles[len(tiles) // 2], biopsy.image[top - 16 : top + 80, left - 16 : left + 80])
