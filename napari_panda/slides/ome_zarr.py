"""OME-Zarr folders, of versions 0.1 to 0.5, and as bioformats2raw lays them out."""

from pathlib import Path
from typing import Any

from napari_panda.errors import PandaError, RefusedError
from napari_panda.slides.arrays import ArraySource
from napari_panda.slides.source import square_spacing
from napari_panda.slides.tiff import damaged

MICRONS_PER = {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6}


def is_ome_zarr(folder: Path) -> bool:
    if folder.name.lower().endswith(".ome.zarr"):
        return folder.is_dir()
    headers = [path.read_bytes() for name in (".zattrs", "zarr.json") if (path := folder / name).is_file()]
    return any(b'"multiscales"' in header or b'"bioformats2raw.layout"' in header for header in headers)


def zarr_source(folder: Path) -> ArraySource:
    import zarr
    from zarr.storage import LocalStore

    try:
        group: Any = zarr.open_group(LocalStore(folder, read_only=True), mode="r")
        group = group if "multiscales" in _described(group) else group["0"]
        image = _described(group)["multiscales"][0]
        axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
        names = "".join("c" if axis.get("type") == "channel" else axis["name"][0].lower() for axis in axes)
        arrays = [group[level["path"]] for level in image["datasets"]]
        if arrays[0].shape[names.find("c")] == 4:
            raise RefusedError(f"{folder.name} has four channels. Only bright-field H&E slides, in RGB, can be graded.")
        return ArraySource(folder, arrays, names, _spacing(image, dict(zip(names, axes, strict=True))))
    except PandaError:
        raise
    except Exception as error:  # zarr raises many kinds on damaged metadata
        raise damaged(folder, f"{type(error).__name__}: {error}") from error


def _described(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _spacing(image: Any, axes: dict[str, Any]) -> float | None:
    steps = [step for part in (image["datasets"][0], image) for step in part.get("coordinateTransformations", [])]
    scales = [dict(zip(axes, step["scale"], strict=True)) for step in steps if "scale" in step]
    if not scales or any(axes[name].get("unit") not in MICRONS_PER for name in "xy"):
        return None
    sizes = {name: MICRONS_PER[axes[name]["unit"]] for name in "xy"}
    for scale in scales:
        sizes = {name: size * scale[name] for name, size in sizes.items()}
    return square_spacing(*sizes.values())
