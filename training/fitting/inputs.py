"""What a network is fed for some cached tiles: their pixels, or features computed once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_panda.files import replacing
from napari_panda.models.nn.network import Network
from napari_panda.tissue.tiles import assemble_mosaic
from training.cluster import Cluster
from training.data.cache import Entry, digest
from training.fitting.augment import augment, turn_each
from training.recipe import Recipe

CHUNK = 64


@dataclass(frozen=True)
class Pixels:
    recipe: Recipe
    first_grid_only = False

    def load(self, entry: Entry, positions: NDArray[np.intp], rng: np.random.Generator | None) -> Tensor:
        """Augmented if there is an `rng`. The tiles of a mosaic become one image."""
        tiles, settings = entry.tiles(positions), self.recipe.augmentation
        if rng and settings.flips:
            tiles = turn_each(tiles, rng)
        if self.recipe.tiling.is_mosaic:
            tiles = assemble_mosaic(rng.permutation(tiles) if rng else tiles, self.recipe.tiling)[None]
            tiles = turn_each(tiles, rng) if rng and settings.flips else tiles
        images = torch.from_numpy(tiles).permute(0, 3, 1, 2).contiguous()
        if rng is None:
            return images
        seed = rng.integers(2**32)  # the same change for every chunk
        return torch.cat([augment(chunk, settings, np.random.default_rng(seed)) for chunk in images.split(CHUNK)])


@dataclass(frozen=True)
class Features:
    files: dict[Path, Path]  # for each entry, an array of (views, tiles, width)
    first_grid_only = True

    def load(self, entry: Entry, positions: NDArray[np.intp], rng: np.random.Generator | None) -> Tensor:
        views = np.load(self.files[entry.path], mmap_mode="r")
        return torch.from_numpy(views[rng.integers(len(views)) if rng else 0][positions].astype(np.float32))


def cache_features(
    network: Network, entries: Sequence[Entry], recipe: Recipe, cluster: Cluster, views: int, as_patterns: bool
) -> dict[Path, Path]:
    """Features, or pattern logits. Folds whose weights are the same share them."""
    parts = [network.encoder, network.pattern_head] if as_patterns else [network.encoder]
    weights = hashlib.sha256()
    for part in parts:
        for tensor in part.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
    settings = network.spec.encoder, network.spec.preprocessing, recipe.augmentation, views, recipe.seed
    name = f"features-{digest(weights.hexdigest(), settings)}"
    files = {entry.path: entry.path.parent / name / f"{entry.path.stem}.npy" for entry in entries}
    missing = cluster.share([entry for entry in entries if not files[entry.path].exists()])
    network.eval().to(cluster.device)
    for entry in cluster.track(missing, "Caching features", len(missing)):
        outputs = [_encode(network, entry, recipe, view, as_patterns, cluster) for view in range(views)]
        with replacing(files[entry.path]) as draft:
            np.save(draft, np.stack(outputs))
    network.cpu().train()
    cluster.gather([])
    return files


@torch.no_grad()
def _encode(network: Network, entry: Entry, recipe: Recipe, view: int, as_patterns: bool, cluster: Cluster) -> NDArray:
    positions = np.flatnonzero(entry.index().grid == 0)
    rng = np.random.default_rng([recipe.seed, view, int(entry.path.stem, 16)]) if view else None
    outputs = []
    for images in Pixels(recipe).load(entry, positions, rng).split(CHUNK):
        with torch.autocast("cuda", torch.float16, enabled=cluster.accelerator == "cuda"):
            features = network.embed(images.to(cluster.device))
            outputs.append(network.pattern_logits(features) if as_patterns else features)
    return torch.cat(outputs).half().cpu().numpy()
