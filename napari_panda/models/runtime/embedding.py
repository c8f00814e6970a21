"""Running an encoder with PyTorch: on a GPU, and as the reference for the faster way on a CPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from napari_panda.errors import ModelError
from napari_panda.models.nn.network import Network
from napari_panda.slides.source import Rgb

Embedder = Callable[[Rgb], Tensor]  # (n, side, side, 3) bytes -> (n, parts, width) features


class Embedding(nn.Module):
    """A tile has one part. A mosaic has its whole, and then each tile's cell."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.network.prepare(images.permute(0, 3, 1, 2))
        encoder, tiling = self.network.encoder, self.network.spec.tiling
        if tiling.layout == "bag":
            return encoder(pixels)[:, None]
        features = encoder.feature_map(pixels)
        return torch.cat([encoder.pool(features, side).flatten(2) for side in (1, tiling.sheet_side)], dim=2).transpose(
            1, 2
        )


class TorchEmbedder:
    """When the device runs out of memory, batches are halved from then on."""

    def __init__(self, network: Network, device: torch.device, half: bool) -> None:
        self._embedding, self._device, self._half = Embedding(network), device, half
        self._batch = 32 if device.type == "cpu" else 256

    @torch.inference_mode()
    def __call__(self, images: Rgb) -> Tensor:
        while True:
            try:
                return torch.cat([self._embed(part) for part in torch.tensor(images).split(self._batch)])
            except RuntimeError as error:
                if not lacks_memory(error):
                    raise
            if min(self._batch, len(images)) == 1:
                raise out_of_memory(self._device)
            self._batch = min(self._batch, len(images)) // 2

    def _embed(self, images: Tensor) -> Tensor:
        images = images.to(self._device)
        if self._half:
            with torch.autocast(self._device.type, torch.float16):
                features = self._embedding(images).float()
            if features.isfinite().all():
                return features
            self._half = False  # some networks overflow in 16 bits
        return self._embedding(images)


def lacks_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def out_of_memory(device: torch.device) -> ModelError:
    return ModelError(f"The device {device} has too little free memory for this model. Choose the CPU instead.")
