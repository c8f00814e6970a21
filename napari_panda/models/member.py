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
from napari_panda.models.network import Network
from napari_panda.models.spec import MemberSpec
from napari_panda.slides.source import Rgb

# Axes to flip, and whether to transpose first. The first 1, 2, 4 or 8 are used.
VIEWS = [(axes, transposed) for transposed in (False, True) for axes in ((), (-2, -1), (-1,), (-2,))]
TILE_AS_BIOPSY = 32.0  # a tile's own grade is that of a biopsy of so many tiles like it


@dataclass(frozen=True)
class Opinion:
    """A slide head's uncalibrated output, for one slide or (with a leading axis) for many."""

    grade: Probabilities  # of ISUP 0–5
    primary: Probabilities | None  # of benign, 3, 4, 5
    curve: Probabilities | None  # the LDL output for the grade


class Member:
    def __init__(self, spec: MemberSpec, network: Network, device: torch.device) -> None:
        self.spec = spec
        self.device = device
        self.network = network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def embed(self, tiles: Rgb) -> Tensor:
        """(tiles, width)."""
        images = self._tensor(tiles)
        views = [self.network.embed(_view(images, *view)) for view in VIEWS[: self.spec.flips]]
        return torch.stack(views).mean(dim=0)

    @torch.inference_mode()
    def embed_sheet(self, sheet: Rgb) -> tuple[Tensor, Tensor]:
        """The whole sheet's features (1, width), and those of each tile's cell (tiles, width)."""
        image, encoder = self._tensor(sheet[None]), self.network.encoder
        whole, cells = [], []
        for axes, transposed in VIEWS[: self.spec.flips]:
            features = encoder.feature_map(self.network.prepare(_view(image, axes, transposed))).flip(axes)
            features = _view(features, (), transposed)
            whole.append(encoder.pool(features).flatten(1))
            cells.append(encoder.pool(features, self.spec.network.tiling.sheet_side)[0].flatten(1).T)
        return torch.stack(whole).mean(dim=0), torch.stack(cells).mean(dim=0)

    @torch.inference_mode()
    def patterns(self, features: Tensor) -> Probabilities:
        return _numbers(self.network.pattern_logits(features).softmax(dim=-1))

    def opinion(self, features: Tensor, tissue: NDArray[np.float32]) -> Opinion:
        """On a bag of tiles, or on one sheet."""
        batch = self._opinions(features[None], torch.tensor(tissue, device=self.device)[None])
        return Opinion(batch.grade[0], *(None if part is None else part[0] for part in (batch.primary, batch.curve)))

    def tile_grades(self, features: Tensor) -> Probabilities:
        """(tiles, 6): the slide head's view of each tile alone."""
        return self._opinions(features[:, None], features.new_full((len(features), 1), TILE_AS_BIOPSY)).grade

    @torch.inference_mode()
    def _opinions(self, features: Tensor, tissue: Tensor) -> Opinion:
        head = self.spec.network.slide_head
        assert head
        logits = self.network.slide_logits(features, tissue)
        if head.kind == "ldl":
            curves = _numbers(logits.softmax(dim=-1))
            primary = unsmooth(curves[:, 1], head.sigma, PATTERNS) if head.primary else None
            return Opinion(unsmooth(curves[:, 0], head.sigma), primary, curves[:, 0])
        labels = difference_cumulative(_numbers(logits.sigmoid()))
        # The primary pattern is never 1 or 2, so what falls there counts as benign.
        primary = np.add.reduceat(labels[:, 1], PATTERNS, axis=-1) if head.primary else None
        return Opinion(labels[:, 0], primary, None)

    def _tensor(self, images: Rgb) -> Tensor:
        return torch.tensor(images, device=self.device).permute(0, 3, 1, 2)


def load_network(folder: Path, spec: MemberSpec) -> Network:
    path = folder / spec.weights
    if not path.is_file():
        raise ModelError(f"The model in {folder} is incomplete: {spec.weights} is missing.")
    try:
        network = Network(spec.network)
        network.load_state_dict(load_file(path))
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} is damaged ({error}). Copy or fetch the model again.") from error
    except (RuntimeError, TypeError, ValueError, LookupError, AssertionError) as error:
        cause = str(error).strip().splitlines()[-1].strip()[:200] if str(error) else type(error).__name__
        raise ModelError(f"{path} does not fit the network that model.json describes: {cause}") from error
    return network


def save_network(network: Network, path: Path, half: bool = False) -> None:
    """`half` stores the large tensors in 16 bits."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    save_file({name: tensor.half() if half and tensor.ndim > 1 else tensor for name, tensor in tensors.items()}, path)


def _view(images: Tensor, axes: tuple[int, ...], transposed: bool) -> Tensor:
    return (images.transpose(-2, -1) if transposed else images).flip(axes)


def _numbers(output: Tensor) -> Probabilities:
    values = output.cpu().numpy().astype(np.float64)
    if not np.isfinite(values).all():
        raise ModelError("The model's output is not a number: its weights are damaged, or its training diverged.")
    return values
