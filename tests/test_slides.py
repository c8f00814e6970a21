import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_panda as panda
from napari_panda.slides.finding import find_slides, image_ids
from napari_panda.slides.readers import openslide_source
from napari_panda.slides.readers.chunks import ChunkedSource
from napari_panda.slides.readers.openslide_source import OpenSlideSource, stated_spacing
from tests.helpers import damage_tiles, glass


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def write_levels(path, levels, **tags):
    with tifffile.TiffWriter(path) as file:
        for number, level in enumerate(levels):
            file.write(level, tile=(256, 256), photometric="rgb", subfiletype=int(number > 0), metadata=None, **tags)
    return path


@pytest.mark.parametrize(
    ("resolution", "unit", "mpp"),
    [((20000, 1), "centimeter", 0.5), ((101600, 2), "inch", 0.5), ((72, 1), "inch", None), ((1, 1), "none", None)],
)
def test_spacing_comes_from_the_resolution_tags(tmp_path, resolution, unit, mpp):
    path = write_levels(tmp_path / "a.tiff", [glass()], resolution=(resolution,) * 2, resolutionunit=unit.upper())
    assert panda.open_slide(path).mpp == pytest.approx(mpp)


def test_pixels_that_are_not_square_have_no_spacing():
    assert stated_spacing({"openslide.mpp-x": "0.5", "openslide.mpp-y": "0.25"}) is None


def test_a_typed_spacing_wins_and_survives_pickling(slide_file):
    slide = pickle.loads(pickle.dumps(panda.open_slide(slide_file(glass(), mpp=1.0), mpp=0.25)))
    assert (slide.mpp, slide.stated_mpp, slide.size_um) == (0.25, pytest.approx(1.0), (192, 128))


@pytest.mark.parametrize("mpp", [0, -1, 20, float("nan"), float("inf")])
def test_an_impossible_spacing_is_refused(slide_file, mpp):
    with pytest.raises(panda.RefusedError, match="not a slide's spacing"):
        panda.open_slide(slide_file(glass()), mpp=mpp)


def test_the_pyramid_and_regions_hold_the_files_pixels(slide_file):
    image = noise(608, 1200)
    slide = panda.open_slide(slide_file(image, mpp=0.5))
    assert np.array_equal(slide.pyramid[0].compute(), image)
    assert np.array_equal(slide.read(100, 50, 64, 32, slide.mpp), image[100:132, 200:264])
    assert (slide.read(-40, -40, 16, 16, 2.0) == 255).all()


def test_rounded_level_sizes_cause_no_drift_in_the_far_corner(tmp_path):
    full = glass(1039, 4111)
    full[992:1024, 4048:4080] = 0
    coarse = full[:1024:16, :4096:16]
    slide = panda.open_slide(write_levels(tmp_path / "odd.tiff", [full, coarse]), mpp=0.5)
    assert slide.levels[-1].downsample == 16
    corner = slide.read(4032 * 0.5, 976 * 0.5, 4, 3, 8.0)[..., 0]
    assert (corner < 128).tolist() == (coarse[61:64, 252:256, 0] < 128).tolist()
    assert abs(corner.astype(int) - coarse[61:64, 252:256, 0]).max() < 16


def test_a_level_a_hair_too_coarse_is_still_the_one_read(slide_file, monkeypatch):
    slide, levels = panda.open_slide(slide_file(glass(), mpp=0.501)), []
    read = ChunkedSource.read
    assert len(slide.levels) == 3
    slide.forget_pixels()
    monkeypatch.setattr(
        ChunkedSource, "read", lambda self, level, *box: levels.append(level) or read(self, level, *box)
    )
    slide.read(0, 0, 32, 32, 2.0)
    assert levels == [1]


def test_a_long_image_with_one_level_gets_coarse_ones(tmp_path):
    image = glass(70, 9001)
    image[:, 8000:] = 40
    pyramid = panda.open_slide(write_levels(tmp_path / "long.tiff", [image])).pyramid
    assert [level.shape[1] for level in pyramid] == [9001, 4501, 2251, 1126]
    assert pyramid[-1][4, [999, 1000, 1125], 0].compute().tolist() == [245, 40, 40]


def test_unscanned_areas_are_white(tmp_path):
    tiles = iter([np.full((256, 256, 3), 100, np.uint8), None] * 2)
    tifffile.imwrite(
        tmp_path / "a.tiff", tiles, shape=(256, 1024, 3), dtype="uint8", tile=(256, 256), photometric="rgb"
    )
    assert panda.open_slide(tmp_path / "a.tiff").pyramid[0][9, [9, 300], 0].compute().tolist() == [100, 255]


def test_coordinates_count_from_the_scanned_bounds(slide_file, monkeypatch):
    image = noise(512, 768)
    bounds = {
        f"openslide.bounds-{key}": value for key, value in {"x": 160, "y": 64, "width": 320, "height": 256}.items()
    }
    monkeypatch.setattr(openslide_source.openslide.OpenSlide, "properties", bounds)
    source = OpenSlideSource(slide_file(image))
    assert (source.levels[0].width, source.levels[0].height) == (320, 256)
    assert np.array_equal(source.read(0, 0, 0, 320, 256), image[64:320, 160:480])


def test_reading_goes_on_after_a_bad_tile(slide_file):
    image = noise(512, 1024)
    path = slide_file(image)
    damage_tiles(path, [(0, 0)])
    slide = panda.open_slide(path, mpp=1)
    with pytest.raises(panda.SlideError, match=r"slide\.tiff cannot be read"):
        slide.read(0, 0, 64, 64, 1)
    assert np.array_equal(slide.pyramid[0].compute()[:, 512:], image[:, 512:])


@pytest.mark.parametrize(
    ("name", "cause"), [("text.svs", "damaged, or not a whole"), ("a.mrxs", "Copy the whole folder")]
)
def test_a_file_that_cannot_be_opened_is_named_with_the_cause(tmp_path, name, cause):
    (tmp_path / name).write_text("not a slide")
    with pytest.raises(panda.SlideError, match=f"{name}.*{cause}"):
        panda.open_slide(tmp_path / name)


def test_the_fingerprint_follows_content_and_not_name(slide_file, tmp_path):
    first, other = slide_file(noise(512, 512), name="a/x.tiff"), slide_file(255 - noise(512, 512), name="b/x.tiff")
    moved = shutil.copy(first, tmp_path / "renamed.tiff")
    assert panda.open_slide(first).fingerprint == panda.open_slide(moved).fingerprint
    assert panda.open_slide(first).fingerprint != panda.open_slide(other).fingerprint


def test_folders_are_searched_whatever_the_case_and_each_file_is_found_once(tmp_path):
    for name in ("a.SVS", "sub/ü b.ndpi", "notes.txt", "._a.svs"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in find_slides([tmp_path, tmp_path / "sub/../a.SVS"])] == ["a.SVS", "ü b.ndpi"]


PATHS = st.builds(
    lambda folders, name: Path("/", *folders, name),
    st.lists(st.sampled_from(["a", "b", "A"]), max_size=2),
    st.sampled_from(["x.svs", "X.svs", "x.tiff", "y.svs", "x.svs.tiff"]),
)


@settings(derandomize=True)
@given(st.lists(PATHS, unique=True, max_size=8), st.integers(0, 8))
def test_ids_are_unique_stay_below_the_output_folder_and_are_kept(paths, split):
    earlier = dict(zip(paths[:split], image_ids(paths[:split]), strict=True))
    ids = image_ids(paths, earlier)
    assert len({name.casefold() for name in ids}) == len(paths)
    assert ids[:split] == list(earlier.values())
    assert not any(name.startswith(("/", "..")) for name in ids)


def test_the_largest_real_slide_opens_on_a_sliver_of_its_pixels(shared_data, monkeypatch):
    read, pixels = ChunkedSource.read, []
    monkeypatch.setattr(ChunkedSource, "read", lambda *call: pixels.append(call[-1] * call[-2]) or read(*call))
    slide = panda.open_slide(shared_data / "panda-mini/train_images/0a3bf331f951938b678a1736ea8d8399.tiff")
    assert not pixels
    assert slide.pyramid[0].shape == (22144, 39840, 3)
    assert sum(pixels) < 0.015 * 22144 * 39840
