"""OME-Zarr folders, of versions 0.1 to 0.5, and as bioformats2raw lays them out."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_panda.slides.readers.chunks import ChunkedSource, Chunks, check_single_image
from napari_panda.slides.readers.ome import OmeImage, channel_order, ome_images
from napari_panda.slides.readers.problems import blaming_damage, damaged, not_rgb
from napari_panda.slides.regions import StoredImage, whole_slide
from napari_panda.slides.source import MICRONS_PER, PixelSource, square_spacing


class _ZarrChunks(Chunks):
    """`axes` names each axis: y, x, c for colour, and any other letter for one of length 1."""

    def __init__(self, folder: Path, array: Any, axes: str, mpp: float | None) -> None:
        self._folder, self._array, self._axes, self.mpp = folder / array.path, array, axes, mpp
        shape, chunk = (dict(zip(axes, sides, strict=True)) for sides in (array.shape, array.chunks))
        self._file = dict(zip(axes, array.shards or array.chunks, strict=True))  # the extent of one file
        self.width, self.height, self.chunk = shape["x"], shape["y"], (chunk["x"], chunk["y"])
        self.dtype, self.channels = array.dtype, shape.get("c", 1)

    def decode(self, row: int, column: int) -> NDArray | None:
        if not self.stored_share(row, column):
            return None
        across, down = self.chunk
        box = {"y": slice(row * down, (row + 1) * down), "x": slice(column * across, (column + 1) * across)}
        box["c"] = slice(None)
        order = [axis for axis in self._axes if axis in box]
        samples = np.asarray(self._array[tuple(box.get(axis, 0) for axis in self._axes)])
        return samples.transpose([order.index(axis) for axis in box])

    def stored_share(self, row: int, column: int) -> float:
        """Zarr reads a chunk that was never copied as its fill value, like one that was left out for being empty."""
        place = {"y": row * self.chunk[1] // self._file["y"], "x": column * self.chunk[0] // self._file["x"]}
        keys = [
            self._array.metadata.encode_chunk_key(tuple((place | {"c": part}).get(axis, 0) for axis in self._axes))
            for part in range(math.ceil(self.channels / self._file["c"]))
        ]
        return sum((self._folder / key).exists() for key in keys) / len(keys)


def is_ome_zarr(folder: Path) -> bool:
    if folder.name.lower().endswith(".ome.zarr"):
        return folder.is_dir()
    headers = [path.read_bytes() for name in (".zattrs", "zarr.json") if (path := folder / name).is_file()]
    return any(b'"multiscales"' in header or b'"bioformats2raw.layout"' in header for header in headers)


def zarr_source(folder: Path) -> PixelSource:
    import zarr
    from zarr.storage import LocalStore

    with blaming_damage(folder):
        root = zarr.open_group(LocalStore(folder, read_only=True), mode="r")
        xml = folder / "OME" / "METADATA.ome.xml"
        described = dict(enumerate(ome_images(xml.read_bytes() if xml.is_file() else None)))
        groups = [root] if "multiscales" in _attributes(root) else _series(folder, root)
        if len(groups) < len(described):
            raise damaged(folder, f"it lists {len(described)} images, and holds {len(groups)}")
        images = [
            image
            for number, group in enumerate(groups)
            for image in _images(folder, group, described.get(number, OmeImage()))
        ]
        return whole_slide(folder, images)


def _series(folder: Path, root: Any) -> list[Any]:
    """bioformats2raw numbers them from 0."""
    names = sorted((path.name for path in folder.iterdir() if path.name.isdecimal()), key=int)
    if [int(name) for name in names] != list(range(max(len(names), 1))):
        raise damaged(folder, "one of its images is missing")
    return [root[name] for name in names]


def _attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _images(folder: Path, group: Any, facts: OmeImage) -> Iterator[StoredImage]:
    """Several pyramids over the same finest array are one image."""
    attributes = _attributes(group)
    channels = attributes.get("omero", {}).get("channels", [])
    order = channel_order(*([str(channel.get(key, "")) for channel in channels] for key in ("label", "color")))
    for image in {image["datasets"][0]["path"]: image for image in reversed(attributes["multiscales"])}.values():
        listed = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
        axes = {"c" if axis.get("type") == "channel" else axis["name"][0].lower(): axis for axis in listed}
        shape = dict(zip(axes, group[image["datasets"][0]["path"]].shape, strict=True))
        mpp, position = _placement(image, image["datasets"][0], axes)
        opener = partial(_source, folder, group, image, axes, mpp or facts.mpp, facts.bits, order or facts.order)
        name = facts.name or str(image.get("name") or "")
        yield StoredImage(opener, shape["x"], shape["y"], mpp or facts.mpp, name, position or facts.position)


def _source(
    folder: Path,
    group: Any,
    image: Any,
    axes: dict[str, Any],
    mpp: float | None,
    bits: int | None,
    order: list[int] | None,
) -> ChunkedSource:
    levels = [
        _ZarrChunks(folder, group[level["path"]], "".join(axes), _placement(image, level, axes, 1.0)[0])
        for level in image["datasets"]
    ]
    if levels[0].channels != 3:
        raise not_rgb(folder, levels[0].channels)
    shape = dict(zip(axes, group[image["datasets"][0]["path"]].shape, strict=True))
    check_single_image(folder, math.prod(length for axis, length in shape.items() if axis not in "yxc"))
    return ChunkedSource(folder, levels, mpp, bits=bits, order=order)


def _placement(
    image: Any, level: Any, axes: dict[str, Any], unstated_unit: float = 0.0
) -> tuple[float | None, tuple[float, float] | None]:
    """A level's spacing and its corner in µm, as far as they are stated."""
    steps = [step for part in (level, image) for step in part.get("coordinateTransformations", [])]
    units = np.array([MICRONS_PER.get(axes[name].get("unit"), unstated_unit) for name in "xy"])
    if not units.all() or not any("scale" in step for step in steps):
        return None, None
    own = [list(axes).index(name) for name in "xy"]
    scale, corner = np.ones(2), np.zeros(2)
    for step in steps:
        factor = np.take(step.get("scale", np.ones(len(axes))), own)
        scale, corner = scale * factor, corner * factor + np.take(step.get("translation", np.zeros(len(axes))), own)
    x, y = (corner * units).tolist()
    return square_spacing(*(scale * units).tolist()), (x, y) if any("translation" in step for step in steps) else None
