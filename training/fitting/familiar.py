"""Recording what a network's tiles looked like, so that grading can mark tissue that is unlike them."""

from collections.abc import Sequence

import numpy as np
import torch

from napari_panda.models.nn.mahalanobis import MahalanobisDetector
from napari_panda.models.nn.network import Network
from training.data.cache import Entry
from training.fitting.inputs import CHUNK, Pixels
from training.recipe import Recipe

MAX_SOURCES, TILES_EACH, FEWEST_TILES = 256, 24, 64


def fit_familiarity(
    network: Network, recipe: Recipe, learnt: Sequence[Entry], held_out: Sequence[Entry], device: str
) -> MahalanobisDetector | None:
    """None for mosaics, whose cells' features depend on their neighbours, and for too few tiles."""
    if recipe.tiling.is_mosaic:
        return None
    network.eval().to(device)
    features = _sample(network, recipe, learnt, device)
    others = _sample(network, recipe, held_out, device) if held_out else features
    return MahalanobisDetector.of(features, others) if len(features) >= FEWEST_TILES else None


@torch.no_grad()
def _sample(network: Network, recipe: Recipe, entries: Sequence[Entry], device: str) -> torch.Tensor:
    rng, parts = np.random.default_rng(recipe.seed), []
    for entry in entries[:: len(entries) // MAX_SOURCES + 1]:
        count = TILES_EACH * (1 if entry.source.fingerprint else 4)  # loose images come from many slides
        images = Pixels(recipe).load(entry, np.sort(rng.permutation(len(entry.index().grid))[:count]), None)
        parts += [network.embed(chunk.to(device)).cpu() for chunk in images.split(CHUNK)]
    return torch.cat(parts)
