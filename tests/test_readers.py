"""However a file stores a slide, all of its tissue is read, in its place and in its true colours."""

from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

import napari_panda as panda
from napari_panda.slides.finding import find_slides
from napari_panda.slides.readers.formats import is_whole_slide
from napari_panda.slides.readers.tiff_page import TiffChunks
from napari_panda.synthetic import draw_biopsy
from napari_panda.tissue.cores import find_cores
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.outline import tissue_pieces
from tests.helpers import damage_tiles
from tests.slide_files import (
    TILE,
    framed,
    padded,
    resolution,
    shrunk,
    stained,
    tinted,
    write_dicom,
    write_jpeg_tiles,
    write_ome_tiff,
    write_pages,
    write_zarr,
    write_zarr_series,
)

MPP = 2.0
FACTORS = (1, 2, 4, 8)
MPPS = [MPP * factor for factor in FACTORS]
APERIO = f"Aperio Image Library v12\n|AppMag = 5|MPP = {MPP}"


@pytest.fixture(scope="module")
def cancer():
    return draw_biopsy({4: 0.7}, seed=5, length_mm=2.2, width_mm=0.5, mpp=MPP).image


@pytest.fixture(scope="module")
def benign():
    return draw_biopsy({}, seed=6, length_mm=2.6, width_mm=0.6, mpp=MPP).image


@pytest.fixture(scope="module")
def scan(cancer):
    """The tissue lies far from the corner, where a wrong scale shows."""
    return np.pad(cancer, [(520, 8), (776, 8), (0, 0)], constant_values=255)


def pyramid_of(image):
    return [shrunk(image, factor) for factor in FACTORS]


def assert_shows(path, image, tolerance=1.0):
    """At every level."""
    with panda.open_slide(path, MPP) as slide:
        for factor in FACTORS:
            expected = shrunk(image, factor)[:-1, :-1]
            shown = slide.read(0, 0, expected.shape[1], expected.shape[0], MPP * factor)
            assert np.abs(shown.astype(int) - expected).mean() < tolerance, factor
        for level, array in zip(slide.levels, slide.pyramid, strict=True):  # napari goes by the arrays' sizes
            assert array.shape[1] * level.downsample == pytest.approx(slide.width, abs=level.downsample)
        return [level.stored for level in slide.levels]


PYRAMIDS = {
    "a.tiff": write_pages,
    "subifds.tiff": lambda *arguments: write_pages(*arguments, subifds=True),
    "a.svs": lambda *arguments: write_pages(*arguments, description=APERIO),
    "a.ome.zarr": write_zarr,
    "dicom": write_dicom,
}


@pytest.mark.parametrize("stated", [MPPS, [MPP] * 4, [MPP, 8, 32, 128]], ids=["truly", "not at all", "wrongly"])
@pytest.mark.parametrize("name", PYRAMIDS)
def test_padded_levels_keep_their_scale_however_it_is_stated(tmp_path, scan, name, stated):
    path = PYRAMIDS[name](tmp_path / name, [padded(level) for level in pyramid_of(scan)[:3]], stated[:3])
    assert assert_shows(path, scan, tolerance=1.5) == [0, 1, 2]


@pytest.mark.parametrize("number", [1, 3])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda level: np.roll(level, -level.shape[1] // 8, axis=1),
        lambda level: level[::-1].copy(),
        lambda level: np.full_like(level, 255),
        lambda level: level[..., [1, 0, 2]].copy(),
    ],
    ids=["shifted", "flipped", "blank", "miscoloured"],
)
@pytest.mark.parametrize("name", ["a.tiff", "a.ome.zarr"])
def test_a_level_that_shows_something_else_is_rebuilt(tmp_path, scan, name, spoil, number):
    levels = pyramid_of(scan)
    levels[number] = spoil(levels[number])
    write = write_pages if name == "a.tiff" else partial(write_zarr, fill=0)
    assert_shows(write(tmp_path / name, levels, MPPS), scan, tolerance=1.5)


def test_a_damaged_or_absent_tile_of_a_coarse_level_is_rebuilt(tmp_path, scan):
    damage_tiles(path := write_pages(tmp_path / "a.tiff", pyramid_of(scan), MPPS, compression="zlib"), [(1, 2)], 1)
    assert assert_shows(path, scan, tolerance=0.2) == [0, 1, 2, 3]
    (write_zarr(path := tmp_path / "a.zarr", pyramid_of(scan), MPPS) / "2" / "1.0.1").unlink()
    assert_shows(path, scan, tolerance=0.2)


@pytest.mark.parametrize("description", [None, APERIO], ids=["generic", "aperio"])
@pytest.mark.parametrize("tagged", ["RGB", "YCbCr"])
@pytest.mark.parametrize(("holds", "subsampling"), [("RGB", "444"), ("YCbCr", "444"), ("YCbCr", "420")])
def test_jpeg_tiles_are_read_as_what_they_hold_and_absent_ones_are_glass(
    tmp_path, scan, holds, subsampling, tagged, description
):
    options = {"skip": lambda tile: tile.min() == 255, "description": description, "subsampling": subsampling}
    path = write_jpeg_tiles(tmp_path / "a.tif", pyramid_of(scan), MPPS, holds, tagged, **options)
    assert assert_shows(path, scan, tolerance=2) == [0, 1, 2, 3]


def test_the_quick_decoder_is_used_only_where_it_agrees(tmp_path, scan, monkeypatch):
    path = write_jpeg_tiles(tmp_path / "a.tif", [scan], [MPP], "YCbCr", "YCbCr")
    with tifffile.TiffFile(path) as file:
        assert TiffChunks(path, [file.pages.first])._strict_agrees
    expected, quick = np.asarray(panda.open_slide(path).pyramid[0]), TiffChunks._strict_jpeg
    monkeypatch.setattr(TiffChunks, "_strict_jpeg", lambda *arguments: quick(*arguments)[..., ::-1])
    assert_shows(path, expected)


def planes_tagged_ycbcr(path, image):
    write_ome_tiff(path, [(image.transpose(2, 0, 1), MPP, {})], planarconfig="separate", compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(6)


def grey_pages(path, image):
    """With sub-levels, and OME-XML that does not say which page is which."""
    pixels = f'DimensionOrder="XYCZT" Type="uint8" SizeX="{image.shape[1]}" SizeY="{len(image)}" SizeC="3" SizeZ="1"'
    xml = f'<?xml version="1.0"?><OME xmlns="urn:ome"><Image><Pixels {pixels} SizeT="1"/></Image></OME>'
    with tifffile.TiffWriter(path, ome=False) as file:
        for colour in range(3):
            options = {"tile": (TILE, TILE), "metadata": None}
            file.write(image[..., colour], subifds=1, description=None if colour else xml, **options | resolution(MPP))
            file.write(shrunk(image, 2)[..., colour], subfiletype=1, **options)


def bgr_channels(path, image):
    fields = {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}}
    write_ome_tiff(path, [(image.transpose(2, 0, 1)[::-1], MPP, fields)], photometric="minisblack")


def bgr_zarr(path, image):
    write_zarr(path, [image[..., ::-1]], [MPP])
    zarr.open_group(path).attrs["omero"] = {"channels": [{"color": c} for c in ("0000FF", "00FF00", "FF0000")]}


def deep(image, bits):
    return image.astype(np.uint16) << (bits - 8)


STORAGE = {
    "planes.ome.tif": planes_tagged_ycbcr,
    "grey-pages.ome.tif": grey_pages,
    "bgr.ome.tif": bgr_channels,
    "bgr.ome.zarr": bgr_zarr,
    "12-bit.ome.tif": lambda path, image: write_ome_tiff(path, [(deep(image, 12), MPP, {"SignificantBits": 12})]),
    "scaled-up.ome.tif": lambda path, image: write_ome_tiff(path, [(deep(image, 16), MPP, {"SignificantBits": 12})]),
    "unstated-10-bit.tif": lambda path, image: write_pages(path, [deep(image, 10)], [MPP]),
    "unstated-14-bit.ome.zarr": lambda path, image: write_zarr(path, [deep(image, 14)], [MPP], fill=0),
    "12-bit.png": lambda path, image: path.write_bytes(imagecodecs.png_encode(deep(image, 12))),
    "flat-levels.ome.tif": lambda path, image: write_ome_tiff(
        path, [(image, MPP, {}), (shrunk(image, 4), None, {}), (shrunk(image, 8), MPP, {})]
    ),
    "a.avs": lambda path, image: write_pages(path, pyramid_of(image), MPPS),
    **{
        f"{codec}.{suffix}": lambda path, image, codec=codec, suffix=suffix: write_pages(
            path, [image], [MPP], compression=codec, description=APERIO if suffix == "svs" else None
        )
        for codec, suffix in [("webp", "tif"), ("jpeg2000", "tif"), ("jpegxl", "tif"), ("webp", "svs"), ("png", "tif")]
    },
}


@pytest.mark.parametrize("name", STORAGE)
def test_each_way_of_storing_a_slide_gives_its_picture(tmp_path, cancer, name):
    STORAGE[name](path := tmp_path / name, cancer)
    assert_shows(path, cancer, tolerance=2.5)
    assert find_slides([tmp_path]) == [path] and is_whole_slide(path) == (name != "12-bit.png")
    assert panda.open_slide(path).width == cancer.shape[1]


def plain_pages(path, images):
    with tifffile.TiffWriter(path) as file:
        for pixels, mpp, fields in images:
            options = {"tile": (TILE, TILE), "metadata": None, "description": fields.get("Name")}
            options |= resolution(mpp) if mpp else {}
            file.write(pixels, **options)
            file.write(shrunk(pixels, 4), tile=(TILE, TILE), subfiletype=1, metadata=None)
    return path


SERIES = {"a.ome.tif": write_ome_tiff, "a.ome.zarr": write_zarr_series, "a.tif": plain_pages}


def tissue_of(path):
    with panda.open_slide(path) as slide:
        mask = find_tissue(slide)
    return mask.tissue_mm2, find_cores(tissue_pieces(mask))


@pytest.mark.parametrize("name", SERIES)
def test_every_scan_region_is_read_and_no_photograph(tmp_path, slide_file, benign, cancer, name):
    finer = np.repeat(np.repeat(cancer, 2, axis=0), 2, axis=1)
    photograph = benign[::-1].copy()
    images = [(photograph, MPP, {"Name": "macro image"}), (benign, MPP, {"Name": "label study #1"})]
    images += [(finer, MPP / 2, {}), (photograph[:300], None, {}), (photograph[:, :900], 12, {})]
    area, cores = tissue_of(SERIES[name](tmp_path / name, images))
    alone = [tissue_of(slide_file(image, MPP))[0] for image in (benign, cancer)]
    assert (area, len(cores)) == (pytest.approx(sum(alone), rel=0.03), 2)


@pytest.mark.parametrize("name", SERIES)
def test_regions_of_one_size_and_outline_are_both_kept(tmp_path, cancer, name):
    other = cancer.copy()
    other[:, 500:600] = stained(other[:, 500:600], 1.5)
    assert len(tissue_of(SERIES[name](tmp_path / name, [(cancer, MPP, {}), (other, MPP, {})]))[1]) == 2


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize(("x", "y", "placed"), [(6000, 4000, True), (1100, 500, False)], ids=["apart", "overlapping"])
def test_regions_lie_where_the_file_says_unless_one_would_hide_another(tmp_path, benign, cancer, name, x, y, placed):
    corners = [{"Plane": {"PositionX": left, "PositionY": top}} for left, top in ((1000, 400), (x, y))]
    path = SERIES[name](tmp_path / name, [(benign, MPP, corners[0]), (cancer, MPP, corners[1])])
    shown = panda.open_slide(path).read(x - 1000, y - 400, cancer.shape[1], len(cancer), MPP)
    assert np.array_equal(shown, cancer) == placed
    assert len(tissue_of(path)[1]) == 2


def test_a_missing_region_is_noticed(tmp_path, benign, cancer):
    path = write_zarr_series(tmp_path / "a.ome.zarr", [(benign, MPP, {}), (cancer, MPP, {})])
    (path / "0").rename(tmp_path / "elsewhere")
    with pytest.raises(panda.SlideError, match="one of its images is missing"):
        panda.open_slide(path)


@pytest.mark.parametrize("written", [0, 13])
def test_a_half_written_tiff_is_called_incomplete(tmp_path, scan, written):
    def tiles():
        yield from [scan[600:856, 900:1156]] * written
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tifffile.imwrite(
            tmp_path / "a.tif", tiles(), shape=scan.shape, dtype="u1", tile=(TILE, TILE), compression="zlib"
        )
    with pytest.raises(panda.SlideError, match="damaged or incomplete"):
        panda.open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("how", ["cut short", "later tiles unlisted"])
def test_a_tiff_that_breaks_off_gets_no_grade(tmp_path, cancer, bundled, how):
    path = write_pages(tmp_path / "a.tif", [np.vstack([cancer] * 3)], [MPP])
    with tifffile.TiffFile(path, mode="r+") as file:
        sizes = file.pages.first.databytecounts
        if how == "later tiles unlisted":
            file.pages.first.tags["TileByteCounts"].overwrite([size * (n < 12) for n, size in enumerate(sizes)])
    if how == "cut short":
        path.write_bytes(path.read_bytes()[: sum(sizes[:12])])
    with pytest.raises(panda.RefusedError, match="cannot be read"):
        panda.grade(panda.open_slide(path), bundled)


def leica(path, image):
    """Two scan regions at different spacings."""
    height, width = image.shape[:2]

    def region(page, nanometres, x):
        return (
            f"<image><scanSettings><objectiveSettings><objective>{nanometres}</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>"
            f'</scanSettings><pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="{page}"/></pixels>'
            f'<view sizeX="{width * nanometres}" sizeY="{height * nanometres}" offsetX="{x}" offsetY="0"/></image>'
        )

    collection = (
        f'<collection sizeX="20000000" sizeY="20000000">{region(0, 500, 0)}{region(1, 250, 9000000)}</collection>'
    )
    xml = f'<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">{collection}</scn>'
    write_pages(path, [image, image], [MPP, MPP], description=xml)


def ventana(path, image):
    """With a joint between tiles in the direction that the DP 200 writes."""
    joint = '<TileJointInfo Direction="LEFT" Tile1="1" Tile2="2" OverlapX="0" OverlapY="0" Confidence="100"/>'
    area = f'<ImageInfo AOIScanned="1" Width="256" Height="256" NumRows="1" NumCols="2" Pos-X="0" Pos-Y="0">{joint}'
    xmp = (
        f'<EncodeInfo Ver="2"><SlideStitchInfo>{area}</ImageInfo></SlideStitchInfo>'
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    with tifffile.TiffWriter(path) as file:
        for description, xml in (("Label_Image", '<iScan ScanRes="0.25"/>'), ("level=0 mag=40 quality=95", xmp)):
            tags = [(700, "B", len(xml), xml.encode(), False)]
            file.write(image[:256, :512], tile=(TILE, TILE), description=description, metadata=None, extratags=tags)


UNSUPPORTED = {
    "a.scn": (leica, "SCN whose regions differ in spacing.*Convert it"),
    "a.bif": (ventana, "Ventana DP 200.*Convert it"),
    "a.vsi": (tifffile.imwrite, "Olympus VSI.*Convert it"),
    "a.isyntax": (lambda path, _: path.write_text("<DataObject>"), "iSyntax.*Export it"),
    "signed.tif": (lambda path, image: write_pages(path, [image.astype("i2")], [MPP]), "signed.*export it"),
    "float.tif": (lambda path, image: write_pages(path, [image / 255], [MPP]), "floating-point.*export it"),
    "channels.ome.tif": (
        lambda path, image: write_ome_tiff(
            path, [(np.stack([image[..., 0]] * 4), MPP, {"axes": "CYX"})], photometric="minisblack"
        ),
        "4 channels, like a fluorescence scan",
    ),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_sound_file_that_is_not_supported_is_named_and_never_called_damaged(tmp_path, cancer, name):
    write, message = UNSUPPORTED[name]
    write(tmp_path / name, cancer)
    assert find_slides([tmp_path]) == [tmp_path / name]
    with pytest.raises(panda.PandaError, match=message) as raised:
        panda.open_slide(tmp_path / name)
    assert "damaged" not in str(raised.value)


@pytest.fixture(scope="module")
def clean(cancer, bundled, tmp_path_factory):
    return panda.grade(panda.open_slide(write_pages(tmp_path_factory.mktemp("a") / "a.tif", [cancer], [MPP])), bundled)


@pytest.mark.parametrize("seed", range(16))
def test_a_biopsy_gets_its_area_and_grade_however_it_is_stained_and_stored(tmp_path, cancer, clean, bundled, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    tint = pick((255, 255, 255), (244, 232, 243), (208, 196, 210), (238, 232, 210), (222, 222, 222))
    image = tinted(stained(cancer, pick(0.35, 0.6, 1, 1.8)), tint)
    image = framed(image, 600, pick(0, 128, 255, image[0, 0]))[rng.integers(600) :, rng.integers(600) :]
    factors = pick((1,), (1, 2, 4), (1, 4, 16))
    levels, mpps = [pick(padded, np.asarray)(shrunk(image, factor)) for factor in factors], [MPP * f for f in factors]
    deeper = [deep(level, bits) for bits in [pick(10, 12, 16)] for level in levels]
    write = pick(
        lambda: write_pages(tmp_path / "a.tif", levels, mpps, compression=pick("zlib", "webp", "jpegxl", "jpeg")),
        lambda: write_pages(tmp_path / "a.tif", deeper, mpps, subifds=True),
        lambda: write_jpeg_tiles(tmp_path / "a.tif", levels, mpps, pick("RGB", "YCbCr"), pick("RGB", "YCbCr")),
        lambda: write_zarr(tmp_path / "a.ome.zarr", pick(levels, deeper), mpps, fill=0),
        lambda: write_ome_tiff(tmp_path / "a.ome.tif", [(shrunk(image, 9), 18, {}), (deeper[0], MPP, {})]),
        lambda: write_dicom(tmp_path / "a", levels, mpps),
    )
    result = panda.grade(panda.open_slide(write()), bundled)
    assert result.measurement.tissue_mm2 == pytest.approx(clean.measurement.tissue_mm2, rel=0.08)
    assert result.answer.expected_grade == pytest.approx(clean.answer.expected_grade, abs=0.35)
    assert (result.warning, len(result.cores), result.isup > 0) == ("", 1, True)
