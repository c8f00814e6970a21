"""One trained network of an ensemble, run for inference."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from napari_panda.errors import ModelError
from napari_panda.models.distributions import PATTERNS, Probabilities, difference_cumulative, unsmooth
from napari_panda.models.nn.mahalanobis import PREFIX, MahalanobisDetector
from napari_panda.models.nn.network import Network
from napari_panda.models.runtime.compiled import cached_embedder, converted_embedder
from napari_panda.models.runtime.embedding import Embedder, TorchEmbedder, lacks_memory, out_of_memory
from napari_panda.models.spec import MemberSpec, file_digest
from napari_panda.slides.source import Rgb

# Axes to flip, and whether to transpose first. The first 1, 2, 4 or 8 are used.
VIEWS = [(axes, transposed) for transposed in (False, True) for axes in ((), (1, 2), (2,), (1,))]
# The PANDA winners combine each flip with turns of 0°, 90° and 180°, which gives every upright view twice.
AUGMENTED_VIEWS = [0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7]
TILE_AS_BIOPSY = 32.0  # a tile's own grade is that of a biopsy of so many tiles like it


@dataclass(frozen=True)
class HeadOutput:
    """A slide head's uncalibrated output, for one slide or (with a leading axis) for many."""

    grade: Probabilities  # of ISUP 0–5
    primary: Probabilities | None  # of benign, 3, 4, 5
    curve: Probabilities | None  # the LDL output for the grade
    weight: float = 1.0  # its member's say in the ensemble


class Member:
    def __init__(
        self,
        folder: Path,
        spec: MemberSpec,
        device: torch.device,
        fast: bool = True,
        members: int = 1,
        augmented: bool = False,
    ) -> None:
        """Without `fast` it runs in plain 32-bit PyTorch. `members` is the size of its ensemble."""
        self.spec, self.device, self.augmented = spec, device, augmented
        path = folder / spec.weights
        digest, tensors = file_digest(path), _read_tensors(path)
        compiling = fast and device.type == "cpu"
        cached = cached_embedder(spec.network, digest, members) if compiling else None
        self.network, self._familiarity = _assemble(path, spec, tensors, device, cached.width if cached else None)
        self._embedder: Embedder = (
            cached
            or (converted_embedder(self.network, digest, members) if compiling else None)
            or TorchEmbedder(self.network, device, half=fast and device.type == "cuda")
        )

    def embed(self, tiles: Rgb) -> Tensor:
        """(tiles, width)."""
        views = [self._embedder(_view(tiles, *view))[:, 0] for view in VIEWS[: self.spec.tta_views]]
        return torch.stack(views).mean(dim=0)

    def embed_mosaic(self, mosaic: Rgb) -> tuple[Tensor, Tensor]:
        """The whole mosaic's features (views, width), and those of each tile's cell (tiles, width)."""
        side = self.spec.network.tiling.sheet_side
        cells, views = np.arange(side**2).reshape(1, side, side), []
        for view in VIEWS if self.augmented else VIEWS[: self.spec.tta_views]:
            order = [0, *(1 + _view(cells, *view).ravel().argsort()).tolist()]
            views.append(self._embedder(_view(mosaic[None], *view))[0, order])
        features = torch.stack(views)
        mean = features.mean(dim=0)
        return features[AUGMENTED_VIEWS, 0] if self.augmented else mean[:1], mean[1:]

    @property
    def detects_novelty(self) -> bool:
        return self._familiarity is not None

    def novelty(self, features: Tensor) -> Probabilities | None:
        """None for a member that does not record what it learned from."""
        return _numbers(self._familiarity.novelty(features)) if self._familiarity else None

    @torch.inference_mode()
    def patterns(self, features: Tensor) -> Probabilities:
        return _numbers(self.network.pattern_logits(features).softmax(dim=-1))

    def head_output(self, features: Tensor, tissue: NDArray[np.float32]) -> HeadOutput:
        """On a bag of tiles."""
        return self._decoded(self._logits(features[None], torch.tensor(tissue, device=self.device)[None])[0])

    def mosaic_output(self, views: Tensor) -> HeadOutput:
        """The logits of a mosaic's views are averaged."""
        return self._decoded(self._logits(views[:, None], views.new_ones(len(views), 1)).mean(dim=0))

    def tile_grades(self, features: Tensor) -> Probabilities:
        """(tiles, 6): the slide head's view of each tile alone."""
        logits = self._logits(features[:, None], features.new_full((len(features), 1), TILE_AS_BIOPSY))
        return self._decoded(logits).grade

    @torch.inference_mode()
    def _logits(self, features: Tensor, tissue: Tensor) -> Tensor:
        return self.network.slide_logits(features, tissue)

    def _decoded(self, logits: Tensor) -> HeadOutput:
        head = self.spec.network.slide_head
        assert head
        if head.kind == "ldl":
            curves = _numbers(logits.softmax(dim=-1))
            primary = unsmooth(curves[..., 1, :], head.sigma, PATTERNS) if head.primary else None
            return HeadOutput(unsmooth(curves[..., 0, :], head.sigma), primary, curves[..., 0, :], self.spec.weight)
        labels = difference_cumulative(_numbers(logits.sigmoid()))
        # The primary pattern is never 1 or 2, so what falls there counts as benign.
        primary = np.add.reduceat(labels[..., 1, :], PATTERNS, axis=-1) if head.primary else None
        return HeadOutput(labels[..., 0, :], primary, None, self.spec.weight)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} is damaged ({error}). Copy or fetch the model again.") from error


def _assemble(
    path: Path, spec: MemberSpec, tensors: dict[str, Tensor], device: torch.device, width: int | None
) -> tuple[Network, MahalanobisDetector | None]:
    """Given the `width` of an encoder that runs elsewhere, only the heads are built."""
    familiar = {name.removeprefix(PREFIX): tensors.pop(name) for name in list(tensors) if name.startswith(PREFIX)}
    try:
        network = Network(spec.network, width)
        network.load_state_dict({n: t for n, t in tensors.items() if not (width and n.startswith("encoder."))})
        network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network, MahalanobisDetector(**{n: t.to(device) for n, t in familiar.items()}) if familiar else None
    except (RuntimeError, TypeError, ValueError, LookupError, AssertionError) as error:
        if isinstance(error, RuntimeError) and lacks_memory(error):
            raise out_of_memory(device) from error
        cause = str(error).strip().splitlines()[-1].strip()[:200] if str(error) else type(error).__name__
        raise ModelError(f"{path} does not fit the network that model.json describes: {cause}") from error


def save_network(
    network: Network, path: Path, half: bool = False, familiarity: MahalanobisDetector | None = None
) -> None:
    """`half` stores the large tensors in 16 bits."""
    tensors = {
        name: tensor.half() if half and tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()
    }
    tensors |= {PREFIX + name: tensor for name, tensor in vars(familiarity).items()} if familiarity else {}
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


def _view(images: NDArray, axes: tuple[int, ...], transposed: bool) -> NDArray:
    return np.ascontiguousarray(np.flip(images.swapaxes(1, 2) if transposed else images, axes))


def _numbers(output: Tensor) -> Probabilities:
    values = output.cpu().numpy().astype(np.float64)
    if not np.isfinite(values).all():
        raise ModelError("The model's output is not a number: its weights are damaged, or its training diverged.")
    return values
