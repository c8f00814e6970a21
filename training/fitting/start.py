"""A network's starting point: timm's pretrained weights, or an existing model."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from napari_panda.errors import PandaError
from napari_panda.models.nn.encoders import GLEASON_CNN, build_body
from napari_panda.models.nn.network import Network
from napari_panda.models.spec import EncoderSpec, ModelSpec, NetworkSpec, Preprocessing, read_spec
from napari_panda.models.zoo.catalogue import locate_model
from training.errors import TrainingError
from training.recipe import Recipe


class Start:
    """With `start_from`, the encoder and the preprocessing are that model's, and its members are taken in turn."""

    def __init__(self, recipe: Recipe) -> None:
        self.parent: ModelSpec | None = None
        self._parent_weights: list[Path] = []
        self._pretrained: dict[str, Tensor] = {}
        if recipe.start_from:
            folder = locate_model(recipe.start_from)
            self.parent = read_spec(folder)
            first = self.parent.members[0].network
            alike = [member for member in self.parent.members if member.network.encoder == first.encoder]
            self._parent_weights = [folder / member.weights for member in alike]
            encoder = first.encoder
            if recipe.tiling.is_mosaic:
                encoder = encoder.model_copy(update={"pooling": recipe.encoder.pooling})
            self.spec = recipe.model_copy(update={"preprocessing": None}).network(encoder, first.preprocessing)
        else:
            self.spec = self._from_encoder(recipe)

    def network(self, fold: int, seed: int) -> Network:
        torch.manual_seed(seed)
        network = Network(self.spec)
        if self._parent_weights:
            load_matching(network, self._parent_weights[fold % len(self._parent_weights)])
        elif self._pretrained:
            network.encoder.body.load_state_dict(self._pretrained)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _from_encoder(self, recipe: Recipe) -> NetworkSpec:
        choice = recipe.encoder
        try:
            architecture, arguments = _architecture(choice.name)
            encoder = EncoderSpec(
                architecture=architecture,
                arguments=arguments | choice.arguments,
                stage=choice.stage,
                pooling=choice.pooling,
            )
            pretrained = choice.pretrained and architecture != GLEASON_CNN
            body = build_body(encoder, recipe.tiling.tile_px, choice.name if pretrained else None)
        except PandaError:
            raise
        except Exception as error:  # timm and the hub's client raise many kinds
            raise TrainingError(
                f"The encoder “{choice.name}” could not be built or fetched: {error}\n"
                "Pretrained weights come from huggingface.co. To do without, add --set encoder.pretrained=false."
            ) from error
        self._pretrained = body.state_dict() if pretrained else {}
        config = getattr(body, "pretrained_cfg", {})
        spec = recipe.network(encoder, Preprocessing(**{key: config[key] for key in ("mean", "std") if key in config}))
        _check_runs(spec, choice.name)
        return spec


def load_matching(network: Network, path: Path, parts: tuple[str, ...] = ("",)) -> None:
    """Take the stored tensors that fit. A head that differs starts afresh."""
    own = network.state_dict()
    stored = {name: tensor for name, tensor in load_file(path).items() if name.startswith(parts) and name in own}
    differing = {name.split(".")[0] for name, tensor in stored.items() if tensor.shape != own[name].shape}
    network.load_state_dict({n: t for n, t in stored.items() if n.split(".")[0] not in differing}, strict=False)


def _architecture(name: str) -> tuple[str, dict]:
    """What builds the encoder without the hub, so that the trained model opens offline."""
    from timm.models import load_model_config_from_hf, parse_model_name

    source, bare = parse_model_name(name)
    if source == "hf-hub":
        _, architecture, arguments = load_model_config_from_hf(bare)
        return architecture, arguments
    return bare.split(".")[0], {}


def _check_runs(spec: NetworkSpec, name: str) -> None:
    """Fail now rather than after the tiles are cut."""
    side = spec.tiling.tile_px
    try:
        with torch.no_grad():
            network = Network(spec).eval()
            width = network.embed(torch.zeros(1, 3, side, side, dtype=torch.uint8)).shape[1]
        if width != network.encoder.width:
            raise ValueError(f"{spec.encoder.pooling} pooling needs a convolutional feature map")
    except (AssertionError, RuntimeError, ValueError, IndexError) as error:
        raise TrainingError(f"The encoder “{name}” cannot take this recipe's {side} px tiles: {error}") from error
