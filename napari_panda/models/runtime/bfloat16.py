"""Whether, and how, a mosaic model's encoder may run in bfloat16.

Rounding activations matters little, since a large mosaic's features are means over thousands of places. Rounding
weights shifts them all one way, so they are rounded here, and each shift is taken out again through the bias.
"""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from napari_panda.models.nn.network import Network
from napari_panda.models.runtime.embedding import Embedder, Embedding
from napari_panda.models.spec import NetworkSpec
from napari_panda.sample import sample_path
from napari_panda.slides.slide import open_slide
from napari_panda.slides.source import Rgb
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.tiles import assemble_mosaic, plan_tiles, read_tiles

SMALLEST_MOSAIC_PX = 1024
MAX_LOGIT_ERROR = 0.01  # of one member alone; a grade's probability moves by up to twice as much
STAIN_POWERS = (0.7, 1.4)


def may_use_bfloat16(spec: NetworkSpec) -> bool:
    return spec.tiling.is_mosaic and spec.tiling.tile_px * spec.tiling.sheet_side >= SMALLEST_MOSAIC_PX


def sample_mosaic(spec: NetworkSpec) -> Rgb:
    """(1, side, side, 3), of the synthetic sample."""
    side = spec.tiling.sheet_side
    with open_slide(sample_path()) as slide:
        tiles, _ = next(read_tiles(slide, plan_tiles(slide, find_tissue(slide), spec.tiling), side**2))
    return assemble_mosaic(tiles, spec.tiling)[None]


@torch.no_grad()
def with_rounded_weights(network: Network, mosaic: Rgb) -> Network:
    """A copy whose convolutions, once joined with their batch norms, have weights that bfloat16 holds exactly."""
    network = deepcopy(network)
    means, scales = _survey(network, mosaic)
    for layer, mean in means.items():
        scale = scales.get(layer, torch.ones(1)).view(-1, 1, 1, 1)
        lost = (layer.weight - (layer.weight * scale).bfloat16() / scale).nan_to_num(0, 0, 0)
        shift = nn.functional.conv2d(mean, lost.sum((2, 3), keepdim=True), groups=layer.groups).flatten()
        layer.weight -= lost
        layer.bias = nn.Parameter(shift if layer.bias is None else shift + layer.bias, requires_grad=False)
    return network


@torch.no_grad()
def keeps_the_answer(network: Network, exact: Embedder, rounded: Embedder, mosaic: Rgb, members: int) -> bool:
    """Tried on the mosaic stained paler and darker. The errors of an ensemble's members partly cancel."""
    for power in STAIN_POWERS:
        stained = (255 * (mosaic / np.float32(255)) ** power).astype(np.uint8)
        wanted, found = (network.slide_logits(embed(stained)[:, :1], torch.ones(1, 1)) for embed in (exact, rounded))
        if not (found - wanted)[0, 0].square().mean().sqrt() <= MAX_LOGIT_ERROR * math.sqrt(members):
            return False
    return True


def _survey(network: Network, mosaic: Rgb) -> tuple[dict[nn.Conv2d, Tensor], dict[nn.Conv2d, Tensor]]:
    """Each convolution's mean input, and the scale of the batch norm that follows it."""
    means: dict[nn.Conv2d, Tensor] = {}
    scales: dict[nn.Conv2d, Tensor] = {}
    latest: dict[int, nn.Conv2d] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            means[layer] = inputs[0].mean((0, 2, 3), keepdim=True)
            latest.clear()
            latest[id(output)] = layer
        elif isinstance(layer, nn.BatchNorm2d) and layer.running_var is not None and id(inputs[0]) in latest:
            scales[latest[id(inputs[0])]] = (layer.weight if layer.affine else 1) / (
                layer.running_var + layer.eps
            ).sqrt()

    hooks = [layer.register_forward_hook(note) for layer in network.encoder.modules()]
    Embedding(network)(torch.from_numpy(mosaic))
    for hook in hooks:
        hook.remove()
    return means, scales
