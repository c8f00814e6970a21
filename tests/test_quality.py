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
from tests.helpers import BAG, MOSAIC, PINK, always, glass, write_model
from tests.slide_files import framed, stained, tinted


@pytest.fixture
def mask_of(slide_file):
    return lambda image, mpp=1.0: find_tissue(panda.open_slide(slide_file(image, mpp)))


def blurred(image, start, stop, sigma=5):
    image = image.copy()
    image[:, start:stop] = gaussian_filter(image[:, start:stop].astype(np.float32), (sigma, sigma, 0)).round()
    return image


@pytest.mark.parametrize("strength", [0.2, 0.35, 1, 2.5], ids=["faded", "pale", "usual", "dark"])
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
    assert "is out of focus, and was not graded" in result.notes[0] == result.warning
    with pytest.raises(panda.RefusedError, match="cannot be called benign"):
        panda.grade(slide, benign)


def test_a_slide_out_of_focus_is_refused(biopsy, mask_of):
    with pytest.raises(panda.RefusedError, match="out of focus"):
        mask_of(blurred(biopsy.image, 0, None))


def test_a_fold_is_marked_and_graded_and_a_band_of_nuclei_is_not(mask_of):
    image = glass(768, 1280)
    image[100:700, 100:1200] = PINK
    image[100:700, 400:460], image[100:700, 800:860] = stained(np.array(PINK), 2.5), (80, 50, 140)
    mask = mask_of(image)
    assert mask.areas[50, [53, 103]].tolist() == [Area.FOLD, Area.TISSUE]
    assert mask.tissue_mm2 == pytest.approx(0.6 * 1.1, rel=0.03)


@pytest.mark.parametrize("colour", [(120, 120, 125), (150, 110, 170)], ids=["grey", "purple"])
def test_dust_and_the_coverslips_edge_are_left_out(mask_of, colour):
    picture = Image.fromarray(glass(1024, 2048))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((200, 300, 1800, 900), PINK)
    pen.line((0, 60, 2048, 160), colour, 24)
    for x, y in ((600, 600), (60, 960)):
        pen.circle((x, y), 28, (95, 90, 88))
    mask = mask_of(np.asarray(picture))
    assert mask.areas[[13, 75, 120], [128, 75, 7]].tolist() == [Area.DEBRIS, Area.OBSCURED, Area.DEBRIS]
    assert mask.mm2(Area.TISSUE) == pytest.approx(1.6 * 0.6, rel=0.03)


@pytest.mark.parametrize("ink", [(30, 140, 110), (215, 35, 45)], ids=["green", "red"])
def test_no_network_sees_ink(slide_file, ink):
    image = glass()
    image[64:448, 64:704], image[:, 300:360] = PINK, ink
    slide = panda.open_slide(slide_file(image))
    tiles, _ = next(read_tiles(slide, plan_tiles(slide, find_tissue(slide), Tiling()), 99))
    assert tiles[..., 2].min() > 180


def unevenly_lit(image, period):
    """Darker towards the edges of each field of view."""
    y, x = (np.indices(image.shape[:2]) % period * 2 / period - 1) ** 2
    return (image * (0.97 - 0.07 * (x + y))[..., None]).astype(np.uint8)


def with_saffron(image):
    """Whatever has little haematoxylin turns from pink to orange."""
    red = gaussian_filter(image[..., 0].astype(float), 6)
    stroma = ((red - 205) / 15).clip(0, 1)[..., None]
    orange = 246 * (image[..., 1:2] / 246) ** np.array([0.15, 0.55, 1.0])
    return (stroma * orange + (1 - stroma) * image).clip(0, 255).astype(np.uint8)


LOOKS = {
    "pink glass beside white fill": lambda image: framed(tinted(image, (244, 232, 243)), 1500, 255),
    "dim glass": lambda image: tinted(image, (208, 196, 210)),
    "grey glass beside white fill": lambda image: framed(tinted(image, (200, 200, 200)), 900, 255),
    "yellow glass": lambda image: tinted(image, (240, 228, 200)),
    "black fill": lambda image: framed(image, 1500, 0),
    "faded, dim, in grey fill": lambda image: framed(tinted(stained(image, 0.4), (215, 205, 215)), 600, 128),
    "one gradient of light": lambda image: unevenly_lit(image, 5000),
    "vignetted fields": lambda image: unevenly_lit(framed(image, 400, image[0, 0]), 600),
    "saffron": with_saffron,
    "weak eosin": lambda image: (255 * (image / 255) ** np.array([0.9, 0.55, 0.45])).astype(np.uint8),
}


@pytest.mark.parametrize("look", LOOKS)
def test_tissue_is_found_against_the_slides_own_glass_and_stain(biopsy, mask_of, look):
    mask = mask_of(LOOKS[look](biopsy.image))
    assert mask.tissue_mm2 == pytest.approx((biopsy.regions > 0).sum() / 1e6, rel=0.1)
    assert mask.mm2(*LEFT_OUT_NAMES) < 0.01


def test_a_pale_core_beside_a_dark_one_is_found(biopsy, mask_of):
    mask = mask_of(np.vstack([stained(biopsy.image, 1.5), stained(biopsy.image, 0.3)]))
    assert mask.tissue_mm2 == pytest.approx(2 * (biopsy.regions > 0).sum() / 1e6, rel=0.1)


@pytest.mark.parametrize("pen", [(120, 60, 170), (220, 60, 70), (30, 60, 170)], ids=["violet", "red", "blue"])
def test_a_pen_beside_the_tissue_is_ink_and_spoils_none(biopsy, slide_file, pen):
    image = framed(biopsy.image, 700, biopsy.image[0, 0])
    thickness = gaussian_filter(np.random.default_rng(0).normal(1, 2, (400, 2000)), 3).clip(0)
    image[100:500, 600:2600] = 245 * (np.array(pen) / 255) ** thickness[..., None]
    mask = find_tissue(panda.open_slide(slide_file(image, lossless=False)))
    assert mask.tissue_mm2 == pytest.approx((biopsy.regions > 0).sum() / 1e6, rel=0.1)
    assert (mask.mm2(Area.INK), mask.mm2(Area.OBSCURED)) == (pytest.approx(0.8, rel=0.1), 0)


@pytest.mark.parametrize(
    "pen",
    [(64, 166, 140), (150, 180, 240), (120, 60, 170), (220, 60, 70), (22, 22, 30), (0, 0, 0)],
    ids=["green", "pale blue", "violet", "red", "black", "unscanned"],
)
def test_whatever_covers_tissue_rules_out_benign(biopsy, slide_file, tmp_path, pen):
    image = framed(biopsy.image, 300, biopsy.image[0, 0])
    image[:, 1300:1750] = tinted(image[:, 1300:1750], pen)
    slide, covered = panda.open_slide(slide_file(image)), (biopsy.regions[:, 1000:1450] > 0).sum() / 1e6
    assert find_tissue(slide).mm2(Area.OBSCURED) > 0.8 * covered
    with pytest.raises(panda.RefusedError, match="cannot be called benign"):
        panda.grade(slide, panda.load_model(write_model(tmp_path / "m", BAG, change=always(0)), fast=False))


def test_a_separate_fragment_under_ink_is_spoilt_tissue(biopsy, mask_of):
    mask = mask_of(np.vstack([biopsy.image, biopsy.image, tinted(biopsy.image, (64, 166, 140))]))
    assert mask.mm2(Area.OBSCURED) > 0.8 * (biopsy.regions > 0).sum() / 1e6


@pytest.mark.parametrize("colour", [(0, 0, 0), (30, 60, 170)], ids=["fill", "ink"])
def test_a_mosaic_holds_tissue_and_not_what_is_darker(biopsy, slide_file, colour):
    slide, tiling = panda.open_slide(slide_file(framed(biopsy.image, 600, colour))), Tiling(**MOSAIC["tiling"])
    assert plan_tiles(slide, find_tissue(slide), tiling).tissue[:16].min() > 0.5


def test_every_piece_is_graded_or_reported(slide_file):
    image = glass()
    image[90:166, 90:166] = image[300:480, 300:700] = image[100:140, 600:640] = PINK  # the first lies on four tiles
    slide = panda.open_slide(slide_file(image))
    mask = find_tissue(slide)
    assert mask.areas[15, 77] == Area.DEBRIS
    assert plan_tiles(slide, mask, Tiling()).cells.sum(axis=1).min() <= 2


def test_false_colours_get_no_grade(biopsy, mask_of):
    with pytest.raises(panda.RefusedError, match="a colour that no glass has"):
        mask_of(np.asarray(Image.fromarray(biopsy.image).convert("YCbCr")))


def test_other_labs_stains_are_all_tissue(shared_data):
    pictures = [(path, mpp) for path in (shared_data / "stains").glob("*.jpg") for mpp in (0.5, 1, 2)]
    pictures += [(path, 1.37) for path in (shared_data / "rings" / "images").glob("*.png")]
    assert len(pictures) == 48
    for path, mpp in pictures:
        with panda.open_slide(path, mpp) as slide:
            mask, stained_share = find_tissue(slide), (np.asarray(slide.pyramid[0])[..., 1] < 190).mean()
        assert mask.mm2(Area.INK, Area.OBSCURED, Area.FOLD, Area.BLUR) == 0, path.name
        assert mask.tissue_mm2 > 0.95 * stained_share * np.prod(slide.size_um) / 1e6, path.name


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
