"""A loaded model: an ensemble and what is known about it."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from napari_panda.errors import ModelError, RefusedError
from napari_panda.models.distributions import PATTERNS, Probabilities
from napari_panda.models.member import Member
from napari_panda.models.runtime.devices import choose_device
from napari_panda.models.spec import ModelSpec, model_version, read_spec
from napari_panda.models.zoo.catalogue import ModelSource, locate_model
from napari_panda.slides.slide import check_spacing
from napari_panda.slides.source import Rgb
from napari_panda.tissue.tiles import Tiling, cover_image

TILE_BATCH = 64


class Model:
    def __init__(self, folder: Path, device: str | None = None, fast: bool = True) -> None:
        self.folder = folder
        self.spec = read_spec(folder)
        self.name = self.spec.name
        self.device = choose_device(device)
        self.augmented = self.spec.augments_on(self.device.type)
        self.members = list(load_members(folder, self.spec, self.device, fast))
        self.version = model_version(folder)

    def check_resolution(self, mpp: float) -> None:
        if mpp > self.spec.coarsest_mpp:
            raise RefusedError(
                f"At {mpp:.3g} µm per pixel the image is too coarse for the model “{self.name}”, "
                f"which needs {self.spec.coarsest_mpp:g} or finer. Use the original scan.",
                "too_coarse",
            )

    def score_tiles(self, images: Iterable[ArrayLike], mpp: float) -> Probabilities:
        """(n, 4) probabilities of benign and patterns 3, 4 and 5, for RGB byte images of any size at `mpp` µm/px."""
        check_spacing(mpp)
        self.check_resolution(mpp)
        members = [member for member in self.members if member.spec.network.pattern_head]
        if not members:
            raise ModelError(f"The model “{self.name}” has no pattern head. The bundled model can score tiles.")
        pictures = [_checked(image) for image in images]
        scores = np.zeros((len(pictures), len(PATTERNS)))
        for tiling, group in by_tiling(members).items():
            for start in range(0, len(pictures), TILE_BATCH):
                covers = [cover_image(picture, mpp, tiling) for picture in pictures[start : start + TILE_BATCH]]
                tiles, sizes = np.concatenate(covers), np.array([len(cover) for cover in covers])
                batches = np.split(tiles, range(TILE_BATCH, len(tiles), TILE_BATCH))
                for member in group:
                    patterns = np.concatenate([member.patterns(member.embed(batch)) for batch in batches])
                    means = np.add.reduceat(patterns, sizes.cumsum() - sizes) / sizes[:, None]
                    scores[start : start + TILE_BATCH] += means
        return scores / len(members)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {len(self.members)} members, on {self.device})"


def load_members(folder: Path, spec: ModelSpec, device: torch.device, fast: bool = True) -> Iterator[Member]:
    total = sum(member.weight for member in spec.members)
    for member in spec.members:
        equals = min(len(spec.members), round(total / member.weight))  # the errors of a heavy member cancel less
        yield Member(folder, member, device, fast, equals, spec.augments_on(device.type))


def load_model(source: ModelSource = None, device: str | None = None, fast: bool = True) -> Model:
    """Load a model by name, folder or "hf-hub:owner/name". With no device, CUDA or MPS is used where present.

    `fast=False` runs it in plain 32-bit PyTorch.
    """
    return Model(locate_model(source), device, fast)


def cached_model(source: ModelSource, device: str | None) -> Model:
    """One of the last two that were asked for, unless its files have changed since."""
    folder = locate_model(source)
    return _cached(folder, str(choose_device(device)), model_version(folder))


@lru_cache(maxsize=2)
def _cached(folder: Path, device: str, version: str) -> Model:
    return Model(folder, device)


def by_tiling(members: Iterable[Member]) -> dict[Tiling, list[Member]]:
    """Members that see the same tiles, which then are read once."""
    groups: dict[Tiling, list[Member]] = {}
    for member in members:
        groups.setdefault(member.spec.network.tiling, []).append(member)
    return groups


def _checked(image: ArrayLike) -> Rgb:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise RefusedError(f"A tile must be a (height, width, 3) array of uint8, not {pixels.shape} of {pixels.dtype}.")
    return pixels
