import io
import os
import pickle
import shutil
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

import napari_panda as panda
from napari_panda.slides.finding import find_slides, image_ids
from napari_panda.slides.readers.formats import is_whole_slide
from tests.helpers import PINK, glass, zero_inside_tile
from training.data.cache import Entry
from training.data.cutting import cut
from training.data.sources import TileSet
from training.recipe import load_recipe

IMAGE = np.random.default_rng(0).integers(90, 256, (600, 1100, 3), np.uint8)
PER_CM = {"resolution": (20000, 20000), "resolutionunit": "CENTIMETER"}
OME = {"PhysicalSizeX": 500, "PhysicalSizeY": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}


def ome_tiff(path, image=IMAGE, axes="YXS", **options):
    half = image[::2, ::2] if axes == "YXS" else image[..., ::2, ::2]
    options |= {"tile": (256, 256), "compression": "zlib", "photometric": "rgb" if "S" in axes else "minisblack"}
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(image, subifds=1, metadata={"axes": axes, **OME}, **options)
        file.write(half, subfiletype=1, **options)


def ome_zarr(path, image=IMAGE, version=3):
    group, planes = zarr.open_group(path, mode="w", zarr_format=version), image.transpose(2, 0, 1)
    levels = []
    for number, step in enumerate((1, 2)):
        group.create_array(str(number), data=planes[:, ::step, ::step].copy(), chunks=(1, 300, 300))
        scale = {"type": "scale", "scale": [1, step / 2, step / 2]}
        levels.append({"path": str(number), "coordinateTransformations": [scale]})
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space", "unit": "micrometer"} for n in "yx")]
    described = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group.attrs.update({"ome": described} if version == 3 else described)


WRITERS = {
    "interleaved.ome.tiff": ome_tiff,
    "planar.ome.tif": lambda path: ome_tiff(path, IMAGE.transpose(2, 0, 1), "SYX", planarconfig="separate"),
    "channels.ome.tif": lambda path: ome_tiff(path, IMAGE.transpose(2, 0, 1), "CYX"),
    "v2.zarr": lambda path: ome_zarr(path, version=2),
    "v3.ome.zarr": ome_zarr,
    "one-strip.TIF": lambda path: tifffile.imwrite(path, IMAGE, **PER_CM),
    "strips.tiff": lambda path: tifffile.imwrite(path, IMAGE, compression="lzw", rowsperstrip=7, **PER_CM),
    "sixteen-bits.tif": lambda path: tifffile.imwrite(path, IMAGE.astype(np.uint16) * 257, **PER_CM),
    "fiji.tif": lambda path: tifffile.imwrite(path, IMAGE, imagej=True, resolution=(2, 2), metadata={"unit": "um"}),
    "picture.PNG": lambda path: Image.fromarray(IMAGE).save(path, dpi=(50800, 50800)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_pixels_and_spacing(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert find_slides([tmp_path]) == [path]
    with panda.open_slide(path) as first, pickle.loads(pickle.dumps(first)) as slide:
        assert slide.mpp == (None if "PNG" in name else pytest.approx(0.5))
        assert np.array_equal(slide.pyramid[0].compute(), IMAGE)
        assert len(slide.levels) == (2 if "ome" in name or "zarr" in name else 1)
        fingerprint = slide.fingerprint
    with panda.open_slide(path.rename(tmp_path / f"renamed-{name}")) as slide:
        assert slide.fingerprint == fingerprint


def test_a_picture_is_graded_like_its_slide_once_given_a_spacing(tmp_path, biopsy, slide_file, bundled):
    Image.fromarray(biopsy.image).save(tmp_path / "a.jpg", quality=98, subsampling=0)
    with pytest.raises(panda.UnknownSpacingError):
        panda.grade(panda.open_slide(tmp_path / "a.jpg"), bundled)
    picture = panda.grade(panda.open_slide(tmp_path / "a.jpg", biopsy.mpp), bundled)
    slide = panda.grade(panda.open_slide(slide_file(biopsy.image, biopsy.mpp)), bundled)
    assert picture.distribution == pytest.approx(slide.distribution, abs=0.05)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparency_is_white(tmp_path, name):
    Image.new("RGBA", (64, 64), (0, 0, 0, 0)).save(tmp_path / name)
    assert np.asarray(panda.open_slide(tmp_path / name).pyramid[0]).min() == 255


@settings(derandomize=True, deadline=None, max_examples=30)
@given(*[st.slices(side) for side in IMAGE.shape], st.builds(slice, st.integers(-50, 50), st.integers(-9, 700)))
def test_the_pyramid_slices_like_an_array(lossless_slide, rows, columns, colours, again):
    expected, lazy = IMAGE[rows, columns, colours][again], lossless_slide.pyramid[0][rows, columns, colours][again]
    assert np.array_equal(np.asarray(lazy), expected)
    assert lazy.sum().compute() == expected.sum()


@pytest.fixture(scope="module")
def lossless_slide(tmp_path_factory):
    tifffile.imwrite(path := tmp_path_factory.mktemp("lossless") / "a.tiff", IMAGE, tile=(128, 128))
    return panda.open_slide(path)


def test_threads_may_share_a_slide(tmp_path):
    ome_tiff(tmp_path / "a.ome.tif")
    with panda.open_slide(tmp_path / "a.ome.tif") as slide, ThreadPoolExecutor(8) as threads:
        parts = threads.map(lambda x: slide.read(x / 2, 0, 100, 600, slide.mpp), range(0, 1100, 100))
        assert np.array_equal(np.hstack(list(parts)), IMAGE)


@pytest.mark.parametrize("space", ["rgb", "ycbcr"])
def test_jpeg_tiles_are_decoded_directly_and_equal_openslides(tmp_path, space):
    arguments = {"outcolorspace": space, "subsampling": (1, 1) if space == "rgb" else (2, 2)}
    options = {"compression": "jpeg", "compressionargs": arguments, "subsampling": arguments.pop("subsampling")}
    tifffile.imwrite(path := tmp_path / "a.tiff", IMAGE, tile=(256, 256), **options)
    expected = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (1100, 600)))[..., :3]
    assert np.array_equal(panda.open_slide(path).pyramid[0].compute(), expected)


def test_a_jpeg_tile_damaged_in_its_middle_is_not_passed_off_as_tissue(slide_file, biopsy):
    path = slide_file(biopsy.image[300:, 600:], lossless=False)
    zero_inside_tile(path, 0)
    with pytest.raises(panda.SlideError):
        panda.open_slide(path).read(0, 0, 64, 64, 1)


def test_a_damaged_jpeg_tile_of_an_ome_tiff_is_noticed(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", IMAGE, tile=(128, 128), compression="jpeg", metadata=OME)
    assert np.array_equal(panda.open_slide(path).pyramid[0].compute(), tifffile.imread(path))
    zero_inside_tile(path, 1)
    with pytest.raises(panda.SlideError):
        panda.open_slide(path).read(64, 0, 64, 64, 0.5)


@pytest.mark.parametrize("lost", [["0/c/1/0/1"], [f"0/c/{colour}/0/1" for colour in range(3)]])
def test_a_chunk_that_was_not_copied_is_told_from_an_empty_one(tmp_path, lost):
    image = IMAGE.copy()
    image[:, 600:] = 0
    ome_zarr(path := tmp_path / "a.zarr", image)
    assert not (path / "0/c/0/0/2").exists()
    for name in lost:
        (path / name).unlink()
    slide = panda.open_slide(path)
    assert slide.read(300, 0, 64, 64, 0.5).min() == 255
    with pytest.raises(panda.SlideError, match="missing"):
        slide.read(150, 0, 64, 64, 0.5)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_linked_folders_are_searched_once_and_unlistable_ones_are_reported(tmp_path, slide_file, monkeypatch):
    slide_file(IMAGE, name="store/a.tiff")
    (study := tmp_path / "study").mkdir()
    (study / "locked").mkdir()
    (study / "linked").symlink_to(tmp_path / "store")
    (study / "loop").symlink_to(study)

    def listing(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", listing)
    assert find_slides([study]) == [study / "linked" / "a.tiff", study / "locked"]


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("name", ["tiled.tif", "untiled.tif", "a.ome.tif", "a.png", "a.jpg"])
def test_a_colour_profile_is_applied_in_grading_and_in_training(tmp_path, name):
    image, path = np.full((128, 128, 3), PINK[::-1], np.uint8), tmp_path / name
    if name in ("a.png", "a.jpg"):
        Image.fromarray(image).save(path, icc_profile=swapped_profile())
    else:
        tifffile.imwrite(path, image, tile=(64, 64) if name == "tiled.tif" else None, iccprofile=swapped_profile())
    assert panda.open_slide(path, 1).read(0, 0, 8, 8, 2)[4, 4] == pytest.approx(PINK, abs=2)
    recipe, entry = load_recipe("default"), Entry(TileSet("a", (path,), 1.0, 3, "", ""), tmp_path / "cut")
    cut((entry.source, entry.path), recipe.tiling, recipe.shifts, recipe.coarsest_mpp)
    assert entry.tiles(np.array([0]))[0, 9, 9] == pytest.approx(PINK, abs=2)


def test_a_damaged_colour_profile_is_passed_over(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, tile=(256, 256), iccprofile=swapped_profile()[:200])
    assert np.array_equal(panda.open_slide(tmp_path / "a.tif").pyramid[0].compute(), IMAGE)


MICROSCOPY = {
    "tiled-grey.tif": lambda path: tifffile.imwrite(path, IMAGE[..., 0].astype(np.uint16), tile=(256, 256)),
    "stack.tif": lambda path: tifffile.imwrite(path, np.stack([IMAGE] * 5), tile=(256, 256)),
    "five-channels.ome.tif": lambda path: ome_tiff(path, np.stack([IMAGE[..., 0]] * 5), "CYX"),
    "three-fluorophores.ome.tif": lambda path: ome_tiff(path, IMAGE.transpose(2, 0, 1) // 8, "CYX"),
    "three-fluorophores.zarr": lambda path: ome_zarr(path, IMAGE // 8),
    "plain.zarr": lambda path: zarr.create_array(path, data=IMAGE),
    "snapshot.tif": lambda path: tifffile.imwrite(path, IMAGE),
    "photo.png": lambda path: Image.fromarray(IMAGE).save(path),
}


@pytest.mark.parametrize("name", MICROSCOPY)
def test_the_reader_leaves_other_images_alone(tmp_path, name):
    MICROSCOPY[name](tmp_path / name)
    assert not is_whole_slide(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if "ome" in name or "zarr" in name])
def test_the_reader_takes_slides_in_open_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert is_whole_slide(tmp_path / name)


def test_pictures_beside_slides_count_only_with_a_spacing_and_never_as_thumbnails(tmp_path):
    for name in ("A1.svs", "A1.jpg", "A1_label.png", "A10.png"):
        (tmp_path / name).touch()
    assert [path.name for path in find_slides([tmp_path])] == ["A1.svs"]
    assert [path.name for path in find_slides([tmp_path], with_pictures=True)] == ["A1.svs", "A10.png"]


def test_real_svs_dicom_and_zarr_show_one_picture(shared_data):
    names = ["CMU-1-Small-Region.svs", "CMU-1-Small-Region", "CMU-1-Small-Region.ome.zarr"]
    svs, *others = (panda.open_slide(shared_data / "formats" / name) for name in names)
    for other in others:
        assert other.mpp == pytest.approx(svs.mpp)
        assert np.abs(np.asarray(other.pyramid[0], int) - np.asarray(svs.pyramid[0])).mean() < 4  # recompressed


def test_a_dicom_slide_is_one_slide_by_its_folder_or_by_any_file(shared_data, tmp_path):
    import pydicom

    folder = tmp_path / "1.2.3"
    shutil.copytree(shared_data / "formats" / "CMU-1-Small-Region", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    files = sorted(folder.iterdir())
    assert (find_slides([tmp_path]), image_ids([folder]), len(find_slides(files))) == ([folder], ["1.2.3"], 1)
    assert len({panda.open_slide(path).fingerprint for path in (folder, *files)}) == 1
    second = pydicom.dcmread(files[1])
    second.SeriesInstanceUID = "1.2.4"
    second.save_as(folder / "second.DCM")
    assert find_slides([tmp_path]) == [files[1], folder / "second.DCM"]
    with pytest.raises(panda.SlideError, match="holds 2 DICOM slides"):
        panda.open_slide(folder)


def claiming(path, tags, **options):
    tifffile.imwrite(path, glass(), compression="zlib", **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value, dtype=4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_absurd_headers_are_refused_under_a_cap_on_memory(tmp_path):
    import resource

    tiled = {"tile": (256, 256)}
    claiming(tmp_path / "huge.tiff", {"ImageWidth": 2**31 - 1, "ImageLength": 2**31 - 1}, **tiled)
    claiming(tmp_path / "hollow.tiff", {"ImageWidth": 400_000, "ImageLength": 400_000}, **tiled)
    claiming(tmp_path / "tiles.tiff", {"TileWidth": 2**16, "TileLength": 2**16}, **tiled)
    claiming(tmp_path / "strip.tiff", dict.fromkeys(["ImageWidth", "ImageLength", "RowsPerStrip"], 90_000))
    Image.fromarray(glass()).save(stream := io.BytesIO(), "JPEG")
    size = struct.pack(">HH", 512, 768)
    (tmp_path / "huge.jpg").write_bytes(stream.getvalue().replace(size, struct.pack(">HH", 65000, 65000), 1))
    ome_zarr(tmp_path / "huge.zarr")
    zarr.open_array(tmp_path / "huge.zarr" / "0").resize((3, 10**7, 10**7))
    code = """
import sys, napari_panda as panda
for path in sys.argv[1:]:
    try:
        panda.open_slide(path, 0.25).thumbnail(64)
    except panda.PandaError as error:
        print(error)
"""
    ended = subprocess.run(
        [sys.executable, "-c", code, *tmp_path.glob("*.*")],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert ["claims" in line for line in ended.stdout.splitlines()] == [True] * 6
