"""Slides as different labs stain them and different programs store them."""

import imagecodecs
import numpy as np
import tifffile
import zarr
from PIL import Image

TILE = 256


def stained(image, strength):
    return (255 * (image / 255) ** strength).astype(np.uint8)


def tinted(image, colour):
    return (image * (np.array(colour) / 255)).astype(np.uint8)


def framed(image, width, colour):
    canvas = np.full((image.shape[0] + 2 * width, image.shape[1] + 2 * width, 3), colour, np.uint8)
    canvas[width:-width, width:-width] = image
    return canvas


def shrunk(image, factor):
    return np.asarray(Image.fromarray(image).reduce(factor))


def padded(image):
    """To whole tiles."""
    return np.pad(image, [*((0, -side % TILE) for side in image.shape[:2]), (0, 0)], constant_values=255)


def resolution(mpp):
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}


def write_pages(path, levels, mpps, subifds=False, description=None, **options):
    """A plain tiled TIFF. `mpps` has the spacing that each level states."""
    with tifffile.TiffWriter(path, ome=False) as file:
        for number, (level, mpp) in enumerate(zip(levels, mpps, strict=True)):
            first = {"subifds": len(levels) - 1 if subifds else None, "description": description}
            own = {"subfiletype": 1} if number else first
            file.write(level, tile=(TILE, TILE), photometric="rgb", metadata=None, **resolution(mpp) | own | options)
    return path


def write_jpeg_tiles(path, levels, mpps, holds, tagged, skip=lambda tile: False, description=None, **encoding):
    """JPEG tiles that hold one colour space under the tag of another. Those that `skip` picks are not stored."""

    def tiles(level):
        for top in range(0, len(level), TILE):
            for left in range(0, level.shape[1], TILE):
                tile = padded(level[top : top + TILE, left : left + TILE])
                spaces = {"colorspace": "RGB", "outcolorspace": holds}
                yield b"" if skip(tile) else bytes(imagecodecs.jpeg8_encode(tile, 95, **spaces | encoding))

    with tifffile.TiffWriter(path) as file:
        for number, (level, mpp) in enumerate(zip(levels, mpps, strict=True)):
            layout = {"shape": level.shape, "dtype": "uint8", "tile": (TILE, TILE), "subfiletype": int(number > 0)}
            file.write(
                tiles(level), compression="jpeg", metadata=None, description=description, **layout | resolution(mpp)
            )
    with tifffile.TiffFile(path, mode="r+") as file:
        for page in file.pages:
            page.tags["PhotometricInterpretation"].overwrite({"RGB": 2, "YCbCr": 6}[tagged])
    return path


def write_ome_tiff(path, images, **options):
    """Each image is its pixels, its spacing and any further OME fields."""
    with tifffile.TiffWriter(path, ome=True) as file:
        for pixels, mpp, fields in images:
            sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            file.write(pixels, metadata=sizes | fields, **{"tile": (TILE, TILE), "photometric": "rgb"} | options)
    return path


def add_zarr_image(group, levels, mpps, name=None, corner=None, fill=255):
    datasets = []
    for number, (level, mpp) in enumerate(zip(levels, mpps, strict=True)):
        group.create_array(str(number), data=level.transpose(2, 0, 1), chunks=(1, TILE, TILE), fill_value=fill)
        steps = [{"type": "scale", "scale": [1, mpp, mpp]}]
        steps += [{"type": "translation", "translation": [0, corner[1], corner[0]]}] if corner else []
        datasets.append({"path": str(number), "coordinateTransformations": steps})
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space", "unit": "micrometer"} for n in "yx")]
    group.attrs["multiscales"] = [{"name": name, "axes": axes, "datasets": datasets}]


def write_zarr(path, levels, mpps, **options):
    add_zarr_image(zarr.open_group(path, mode="w", zarr_format=2), levels, mpps, **options)
    return path


def write_zarr_series(path, images):
    """As bioformats2raw does. The images are those of `write_ome_tiff`."""
    root = zarr.open_group(path, mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for number, (pixels, mpp, fields) in enumerate(images):
        plane = fields.get("Plane")
        corner = plane and (plane["PositionX"], plane["PositionY"])
        add_zarr_image(root.create_group(str(number)), [pixels], [mpp or 100], fields.get("Name"), corner)
    return path


def write_dicom(folder, levels, mpps):
    """A whole-slide series of uncompressed frames."""
    import pydicom
    from pydicom.uid import generate_uid

    folder.mkdir()
    series = generate_uid()
    for number, (level, mpp) in enumerate(zip(levels, mpps, strict=True)):
        whole = padded(level)
        frames = whole.reshape(-1, TILE, whole.shape[1] // TILE, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3)
        file, groups, measures = (pydicom.Dataset() for _ in range(3))
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage, series
        file.set_pixel_data(np.concatenate([frames, frames[: len(frames) == 1]]), "RGB", 8)
        file.ImageType = (
            ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"] if number else ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        )
        file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns = level.shape[:2]
        file.DimensionOrganizationType, file.TotalPixelMatrixFocalPlanes = "TILED_FULL", 1
        measures.PixelSpacing = [f"{mpp / 1000:.8f}"] * 2
        groups.PixelMeasuresSequence = [measures]
        file.SharedFunctionalGroupsSequence = [groups]
        file.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def write_mirax(path, image):
    """One level of JPEG images. The .mrxs file itself is only a preview, and the same for every slide."""
    Image.new("RGB", (8, 8)).save(path, "JPEG")
    (folder := path.with_suffix("")).mkdir()
    down, across = (side // TILE for side in image.shape[:2])
    tiles = [
        bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(image[row * TILE :, column * TILE :][:TILE, :TILE])))
        for row in range(down)
        for column in range(across)
    ]
    (folder / "Data0000.dat").write_bytes(b"".join(tiles))
    starts = np.cumsum([0, *map(len, tiles)])
    records = [number for n, tile in enumerate(tiles) for number in (n, starts[n], len(tile), 0)]
    start = 5 + 32  # after the version and the slide's id; each pointer leads to what follows it
    index = [start + 8, 0, start + 12, 0, start + 20, len(tiles), 0, *records]
    (folder / "Index.dat").write_bytes(b"01.02" + b"0" * 32 + np.array(index, "<i4").tobytes())
    sections = {
        "GENERAL": f"SLIDE_ID={'0' * 32} IMAGENUMBER_X={across} IMAGENUMBER_Y={down} OBJECTIVE_MAGNIFICATION=10",
        "HIERARCHICAL": "HIER_COUNT=1 NONHIER_COUNT=1 INDEXFILE=Index.dat HIER_0_NAME=Slide_zoom_level HIER_0_COUNT=1 "
        "HIER_0_VAL_0_SECTION=LEVEL NONHIER_0_NAME=None NONHIER_0_COUNT=1 NONHIER_0_VAL_0=None",
        "DATAFILE": "FILE_COUNT=1 FILE_0=Data0000.dat",
        "LEVEL": f"IMAGE_CONCAT_FACTOR=0 OVERLAP_X=0 OVERLAP_Y=0 DIGITIZER_WIDTH={TILE} DIGITIZER_HEIGHT={TILE} "
        "IMAGE_FILL_COLOR_BGR=16777215 MICROMETER_PER_PIXEL_X=1 MICROMETER_PER_PIXEL_Y=1 IMAGE_FORMAT=JPEG",
    }
    text = "\n".join(f"[{name}]\n" + "\n".join(keys.split()) for name, keys in sections.items())
    (folder / "Slidedat.ini").write_text(text.replace("Slide_zoom_level", "Slide zoom level") + "\n")
    return path
