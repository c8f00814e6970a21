import csv

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

import napari_panda as panda
from napari_panda.tissue import detection
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.mask import LEFT_OUT_NAMES, Area
from napari_panda.tissue.tiles import Tiling, plan_tiles, read_tiles
from tests.helpers import BAG, PINK, always, glass, write_model


@pytest.fixture
def mask_of(slide_file):
    return lambda image, mpp=1.0: find_tissue(panda.open_slide(slide_file(image, mpp)))


def blurred(image, start, stop, sigma=5):
    image = image.copy()
    image[:, start:stop] = gaussian_filter(image[:, start:stop].astype(np.float32), (sigma, sigma, 0)).round()
    return image


def stained(image, strength):
    return (255 * (image / 255) ** strength).astype(np.uint8)


@pytest.mark.parametrize("strength", [0.35, 1, 2.5], ids=["pale", "usual", "dark"])
def test_sound_tissue_is_all_kept_however_it_is_stained(biopsy, mask_of, strength):
    mask = mask_of(stained(biopsy.image, strength))
    assert mask.mm2(Area.TISSUE) == pytest.approx((biopsy.regions > 0).sum() / 1e6, rel=0.1)
    assert mask.mm2(*LEFT_OUT_NAMES) < 0.01 * mask.mm2(Area.TISSUE)


@pytest.mark.parametrize("sigma", [4, 12])
def test_the_part_out_of_focus_is_left_out(biopsy, mask_of, sigma):
    mask = mask_of(blurred(biopsy.image, 600, 1300, sigma))
    columns = np.nonzero(mask.areas == Area.BLUR)[1] * mask.grid.cell_um
    assert columns.min() > 500 and columns.max() < 1400
    assert mask.mm2(Area.BLUR) > 0.6 * (biopsy.regions[:, 600:1300] > 0).sum() / 1e6


def test_a_blurred_part_keeps_its_core_whole_and_rules_out_benign(biopsy, slide_file, tmp_path):
    slide = panda.open_slide(slide_file(blurred(biopsy.image, 900, 1600)))
    benign, cancer = (
        panda.load_model(write_model(tmp_path / str(g), BAG, change=always(g)), fast=False) for g in (0, 2)
    )
    result = panda.grade(slide, cancer)
    assert [core.length_mm for core in result.cores] == [pytest.approx(2.5, rel=0.06)]
    assert "out-of-focus tissue" in result.notes[0]
    with pytest.raises(panda.RefusedError, match="cannot be called benign"):
        panda.grade(slide, benign)


def test_a_slide_out_of_focus_is_refused(biopsy, mask_of):
    with pytest.raises(panda.RefusedError, match="out of focus"):
        mask_of(blurred(biopsy.image, 0, None))


def test_a_fold_is_left_out_and_a_band_of_nuclei_is_not(mask_of):
    image = glass(768, 1280)
    image[100:700, 100:1200] = PINK
    image[100:700, 400:460], image[100:700, 800:860] = stained(np.array(PINK), 2.5), (80, 50, 140)
    assert mask_of(image).areas[50, [53, 103]].tolist() == [Area.FOLD, Area.TISSUE]


@pytest.mark.parametrize("colour", [(120, 120, 125), (150, 110, 170)], ids=["grey", "purple"])
def test_dust_and_the_coverslips_edge_are_left_out(mask_of, colour):
    picture = Image.fromarray(glass(1024, 2048))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((200, 300, 1800, 900), PINK)
    pen.line((0, 60, 2048, 160), colour, 24)
    for x, y in ((600, 600), (60, 960)):
        pen.circle((x, y), 28, (95, 90, 88))
    mask = mask_of(np.asarray(picture))
    assert mask.areas[[13, 75, 120], [128, 75, 7]].tolist() == [Area.DEBRIS] * 3
    assert mask.mm2(Area.TISSUE) == pytest.approx(1.6 * 0.6, rel=0.03)


@pytest.mark.parametrize("ink", [(30, 140, 110), (215, 35, 45)], ids=["green", "red"])
def test_no_network_sees_ink(slide_file, ink):
    image = glass()
    image[64:448, 64:704], image[:, 300:360] = PINK, ink
    slide = panda.open_slide(slide_file(image))
    tiles, _ = next(read_tiles(slide, plan_tiles(slide, find_tissue(slide), Tiling()), 99))
    assert tiles[..., 2].min() > 180


def test_an_immunostain_and_haematoxylin_alone_are_refused(mask_of):
    with pytest.raises(panda.RefusedError, match="H&E"):
        mask_of(skimage.data.immunohistochemistry())
    image = glass()
    image[100:400, 100:600] = (160, 158, 205)
    with pytest.raises(panda.RefusedError, match="too little eosin"):
        mask_of(image)


def test_a_label_mask_is_named_as_one(shared_data):
    with pytest.raises(panda.RefusedError, match="label mask"):
        find_tissue(panda.open_slide(next((shared_data / "panda-masks").glob("*.tiff"))))


def test_blocks_leave_no_seams(biopsy_path, monkeypatch):
    whole = find_tissue(panda.open_slide(biopsy_path))
    monkeypatch.setattr(detection, "BLOCK_PX", 50)
    assert (find_tissue(panda.open_slide(biopsy_path)).areas != whole.areas).mean() < 0.001


def test_tissue_unlike_the_training_data_is_marked(bundled, real_slide, slide_file):
    assert panda.grade(panda.open_slide(real_slide), bundled).tiles.unfamiliar_share < 0.05
    image = glass(1024, 1024)
    image[64:960, 64:960] = PINK
    image[64:960, 64:960][np.add(*np.indices((896, 896)) // 16) % 2 == 0] = (110, 50, 140)
    result = panda.grade(panda.open_slide(slide_file(image)), bundled)
    assert result.tiles.unfamiliar_share > 0.9
    assert "unlike the model's training data" in result.notes[0]


def test_no_real_biopsy_is_refused_or_loses_much(shared_data):
    with (shared_data / "panda-mini" / "train.csv").open(encoding="utf-8") as file:
        names = [row["image_id"] for row in csv.DictReader(file)]
    for name in names:
        with panda.open_slide(shared_data / "panda-mini" / "train_images" / f"{name}.tiff") as slide:
            mask = find_tissue(slide)
        assert mask.mm2(Area.FOLD, Area.BLUR, Area.DEBRIS) < 0.03 * mask.mm2(Area.TISSUE), name
