"""The PANDA winners' five EfficientNet-B0 folds, in our model format."""

import io
import pickle
from pathlib import Path

import torch

from napari_panda.errors import ModelError
from napari_panda.models.member import save_network
from napari_panda.models.nn.network import Network
from napari_panda.models.spec import (
    EncoderSpec,
    MemberSpec,
    ModelSpec,
    NetworkSpec,
    Preprocessing,
    SlideHeadSpec,
    TrainingData,
)
from napari_panda.models.zoo.catalogue import WINNER
from napari_panda.models.zoo.winner_files import BLOB_IDS, LICENCE, REPOSITORY
from napari_panda.tissue.tiles import Tiling

NETWORK = NetworkSpec(
    tiling=Tiling(layout="sheet", mpp=2.0, level_tolerance=0.12, tile_px=256, sheet_side=6),
    preprocessing=Preprocessing(channel_order="bgr", invert=True),
    encoder=EncoderSpec(architecture="tf_efficientnet_b0", pooling="average"),
    slide_head=SlideHeadSpec(kind="cumulative", primary=False, hidden=()),
)
SPEC = ModelSpec(
    name=WINNER,
    description=f"Five EfficientNet-B0 folds by the team that won the PANDA challenge (github.com/{REPOSITORY}).",
    licence=LICENCE,
    validation="Its authors report QWK 0.935 on PANDA's private test set. This conversion of it is not validated.",
    coarsest_mpp=2.5,
    members=(MemberSpec(weights="fold.safetensors", network=NETWORK),) * len(BLOB_IDS),
    data=TrainingData(
        description="PANDA's training slides, from Radboud UMC and Karolinska Institutet "
        "(Bulten et al., Nature Medicine 2022), less those whose labels the team doubted."
    ),
    weaknesses=(
        "It has seen nearly every PANDA slide, and cannot recognise them. Results on those slides flatter it.",
        "It sees one grid and no flips, where its authors average over two grids and several flips.",
        "Its probabilities are not calibrated, and it cannot tell the Gleason score within grades 4 and 5.",
    ),
)


def convert(checkpoint: bytes, target: Path) -> None:
    """The encoder's tensors come in the same order as timm's, under other names. No pickled code is run."""
    try:
        tensors = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
        network = Network(NETWORK)
        theirs = [tensor for name, tensor in tensors.items() if name.startswith("basemodel.")]
        network.encoder.load_state_dict(dict(zip(network.encoder.state_dict(), theirs, strict=True)))
        network.slide_head[-1].load_state_dict({name: tensors[f"myfc.{name}"] for name in ("weight", "bias")})
    except (pickle.UnpicklingError, RuntimeError, ValueError, KeyError) as error:
        raise ModelError("A checkpoint does not hold the tensors of the winners' network, and nothing else.") from error
    save_network(network, target)
