"""A slide is known by its pixels."""

import shutil

import numpy as np
import pytest
import tifffile
import zarr

import napari_panda as panda
from tests.helpers import PINK, glass, strips
from tests.slide_files import shrunk, write_dicom, write_mirax, write_pages, write_zarr

SIGNER = panda.Reviewer("first")
IMAGE = strips((64, 64, 900, 300), size=(512, 1024))


def fingerprint(path):
    with panda.open_slide(path) as slide:
        return slide.fingerprint


def signed(path):
    with panda.open_review(path) as review:
        return [verdict.finding for verdict in review.verdicts]


@pytest.mark.parametrize("factors", [(1,), (1, 4, 16)], ids=["one level", "pyramid"])
def test_uncompressed_slides_that_differ_in_a_small_fragment_are_two(tmp_path, factors):
    names = set()
    for number in range(3):
        image = glass(3072, 3072)
        image[1800 + 40 * number : 1830 + 40 * number, 2200:2230] = PINK
        names.add(fingerprint(write_pages(tmp_path / "a.tif", [shrunk(image, f) for f in factors], factors)))
    assert len(names) == 3


def test_slides_whose_coarse_level_is_blank_are_told_apart(tmp_path):
    images = [strips((left, 64, 900, 300), size=(2304, 2304)) for left in (64, 128)]
    blank = np.full((576, 576, 3), 255, np.uint8)
    assert len({fingerprint(write_pages(tmp_path / "a.tif", [image, blank], [1, 4])) for image in images}) == 2


def test_mirax_slides_with_one_preview_are_two(tmp_path):
    paths = [write_mirax(tmp_path / f"{n}.mrxs", image) for n, image in enumerate((IMAGE, IMAGE[::-1]))]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    panda.open_review(paths[0]).sign("3+3", SIGNER)
    assert list(map(signed, paths)) == [["3+3"], []]


def test_the_same_pixels_are_one_slide_however_they_are_stored(tmp_path):
    tifffile.imwrite(tmp_path / "strips.tif", IMAGE, compression="lzw")
    paths = [
        tmp_path / "strips.tif",
        write_pages(tmp_path / "a.tif", [IMAGE], [1]),
        write_zarr(tmp_path / "a.zarr", [IMAGE], [2]),
    ]
    # Stored reviews are named by it, so it may never change.
    assert set(map(fingerprint, paths)) == {"e6c0778bb544341b646e2ce7"}


def test_a_review_survives_de_identification(tmp_path, home):
    def write(name, patient, label):
        with tifffile.TiffWriter(tmp_path / name) as file:
            described = f"Aperio Image Library\n|MPP = 1|Patient = {patient}"
            file.write(IMAGE, tile=(256, 256), compression="jpeg", description=described, metadata=None)
            if label:
                file.write(IMAGE[:99, :99], description="Aperio Image Library\nlabel 99x99", metadata=None)
        return tmp_path / name

    panda.open_review(write("named.svs", "A long name", label=True)).sign("3+4", SIGNER)
    shutil.rmtree(home)
    assert signed(write("0001.svs", "", label=False)) == ["3+4"]


def test_a_review_survives_a_note_in_a_zarr_folder(tmp_path):
    panda.open_review(path := write_zarr(tmp_path / "a.zarr", [IMAGE], [1])).sign("3+4", SIGNER)
    (path / "README.txt").write_text("Scanned twice")
    zarr.open_group(path).attrs["note"] = "Also here"
    assert signed(path) == ["3+4"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_colleague_finds_a_dicom_review_by_its_folder_and_by_any_file(tmp_path, home, order):
    folder = write_dicom(tmp_path / "1.2.3", [IMAGE, shrunk(IMAGE, 2)], [1, 2])
    first, *others = [folder, folder / "0.dcm", folder / "1.dcm"][::order]
    panda.open_review(first).sign("4+4", SIGNER)
    shutil.rmtree(home)
    assert list(map(signed, others)) == [["4+4"]] * 2
