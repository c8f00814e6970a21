"""OME-Zarr folders, of versions 0.1 to 0.5, and as bioformats2raw lays them out."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from napari_panda.errors import PandaError, RefusedError, SlideError
from napari_panda.slides.arrays import ArraySource
from napari_panda.slides.source import MICRONS_PER, Rgb, square_spacing
from napari_panda.slides.tiff import damaged

NOTICEABLE = 32  # of 255


class _FolderSource(ArraySource):
    """Zarr reads a chunk that was never copied as its fill value, just like one that was left out for being empty."""

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        pixels, array = super().read(level, x, y, width, height), self._arrays[level]
        across, down = self._width_and_height(array.chunks)
        fill = int(array.fill_value or 0) >> 8 * (array.dtype.itemsize - 1)
        for top, left in product(range(0, height, down), range(0, width, across)):
            chunk = pixels[top : top + down, left : left + across]
            for colour in np.flatnonzero(chunk[0, 0] == fill).tolist():
                box = x + left, y + top, chunk.shape[1], chunk.shape[0]
                if (chunk[..., colour] == fill).all() and not self._is_empty(level, box, colour, fill):
                    raise SlideError(f"Part of {self._path.name} is missing. Copy the whole folder again.")
        return pixels

    def _is_empty(self, level: int, box: tuple[int, int, int, int], colour: int, fill: int) -> bool:
        """Another level tells. Without one, only white is believed."""
        if len(self.levels) == 1:
            return fill > 0
        other = level + 1 if level + 1 < len(self.levels) else level - 1
        x, y, width, height = (int(n * self.levels[level].downsample / self.levels[other].downsample) for n in box)
        if min(width, height) <= 8:
            return True
        inner = super().read(other, x + 4, y + 4, width - 8, height - 8)[..., colour]
        return bool(np.abs(inner.astype(int) - fill).max() < NOTICEABLE)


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
        return _FolderSource(folder, arrays, names, _spacing(image, dict(zip(names, axes, strict=True))))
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
