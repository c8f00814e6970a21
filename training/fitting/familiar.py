"""Recording what a network's tiles looked like, so that grading can mark tissue that is unlike them."""

from collections.abc import Sequence

import numpy as np
import torch

from napari_panda.models.familiarity import Familiarity
from napari_panda.models.network import Network
from training.data.cache import Entry
from training.fitting.inputs import CHUNK, Pixels
from training.recipe import Recipe

MOST_SOURCES, TILES_EACH, FEWEST_TILES = 256, 24, 64


def fit_familiarity(
    network: Network, recipe: Recipe, learnt: Sequence[Entry], held_out: Sequence[Entry], device: str
) -> Familiarity | None:
    """None for sheets, whose cells' features depend on their neighbours, and for too few tiles."""
    if recipe.tiling.layout == "sheet":
        return None
    network.eval().to(device)
    features = _sample(network, recipe, learnt, device)
    others = _sample(network, recipe, held_out, device) if held_out else features
    return Familiarity.of(features, others) if len(features) >= FEWEST_TILES else None


@torch.no_grad()
def _sample(network: Network, recipe: Recipe, entries: Sequence[Entry], device: str) -> torch.Tensor:
    rng, parts = np.random.default_rng(recipe.seed), []
    for entry in entries[:: len(entries) // MOST_SOURCES + 1]:
        count = TILES_EACH * (1 if entry.source.fingerprint else 4)  # loose images come from many slides
        images = Pixels(recipe).load(entry, np.sort(rng.permutation(len(entry.index().grid))[:count]), None)
        parts += [network.embed(chunk.to(device)).cpu() for chunk in images.split(CHUNK)]
    return torch.cat(parts)
