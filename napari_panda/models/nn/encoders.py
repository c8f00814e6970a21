"""Encoders: images -> feature maps -> one vector an image."""

from typing import Any

from napari_panda.models.nn import triton_first  # noqa: F401

# isort: split
import timm
import torch
from torch import Tensor, nn

from napari_panda.errors import ModelError
from napari_panda.models.spec import EncoderSpec

GLEASON_CNN = "gleason_cnn"
MLP_LAYERS = {"SwiGLU": timm.layers.SwiGLU, "SwiGLUPacked": timm.layers.SwiGLUPacked}


class GleasonCnn(nn.Module):
    """Three blocks of two 5×5 convolutions, then 512 units. Pools of 4, 4 and 2 leave an 8×8 map of a 256 px tile."""

    def __init__(self, side: int, width: int = 32) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for filters, pool in ((width, 4), (2 * width, 4), (4 * width, 2)):
            layers += [nn.Conv2d(channels, filters, 5, padding=2), nn.ReLU()]
            layers += [nn.Conv2d(filters, 2 * filters, 5, padding=2), nn.ReLU()]
            layers += [nn.BatchNorm2d(2 * filters), nn.MaxPool2d(pool), nn.Dropout(0.25)]
            channels, side = 2 * filters, side // pool
        self.blocks = nn.Sequential(*layers)
        self.dense = nn.Sequential(
            nn.Flatten(), nn.Linear(channels * side**2, 512), nn.ReLU(), nn.BatchNorm1d(512), nn.Dropout(0.5)
        )
        self.head_hidden_size = 512

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(self.blocks(images))


class Encoder(nn.Module):
    def __init__(self, spec: EncoderSpec, tile_px: int) -> None:
        super().__init__()
        self.spec = spec
        self.body = build_body(spec, tile_px)
        if spec.stage is not None:
            self.width: int = self.body.feature_info[spec.stage]["num_chs"]
        else:
            self.width = self.body.head_hidden_size if spec.pooling == "native" else self.body.num_features
        if spec.pooling == "gem":
            self.power = nn.Parameter(torch.tensor(3.0))

    def feature_map(self, images: Tensor) -> Tensor:
        if self.spec.stage is None:
            return self.body.forward_features(images)
        return self.body.forward_intermediates(images, [self.spec.stage], stop_early=True, intermediates_only=True)[0]

    def pool(self, feature_map: Tensor, side: int = 1) -> Tensor:
        """(n, width, side, side): the map pooled over each cell of a grid."""
        if self.spec.pooling != "gem":
            return nn.functional.adaptive_avg_pool2d(feature_map, side)
        powered = feature_map.float().clamp(min=1e-6) ** self.power
        return nn.functional.adaptive_avg_pool2d(powered, side) ** (1 / self.power)

    def forward(self, images: Tensor) -> Tensor:
        if self.spec.pooling == "native" and self.spec.stage is None:
            return self.body(images)
        return self.pool(self.feature_map(images)).flatten(1)


def build_body(spec: EncoderSpec, tile_px: int, weights_from: str | None = None) -> Any:
    """An untrained body, or timm's pretrained one named by `weights_from`. Only the latter reads or fetches files."""
    arguments: dict[str, Any] = dict(spec.arguments)
    if spec.architecture == GLEASON_CNN:
        return GleasonCnn(tile_px, **arguments)
    if not timm.is_model(spec.architecture):
        raise ModelError(f"timm {timm.__version__} has no encoder “{spec.architecture}”.")
    if loading := [name for name in arguments if name.startswith(("pretrained", "checkpoint"))]:
        raise ModelError(f"An encoder's arguments may not load files: {', '.join(loading)}.")
    if "mlp_layer" in arguments:  # foundation models name a class of timm.layers
        arguments["mlp_layer"] = MLP_LAYERS[arguments["mlp_layer"]]
    name = weights_from or spec.architecture
    arguments["num_classes"] = 0
    body: Any = timm.create_model(name, pretrained=weights_from is not None, **arguments)
    if spec.stage is not None:
        body.prune_intermediate_layers([spec.stage], prune_norm=True)
    return body
