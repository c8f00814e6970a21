"""The PANDA winners' ensemble, five EfficientNet-B0 and three B1, in our model format."""

import json
import pickle
from pathlib import Path

from torch import Tensor, nn

from napari_panda.errors import ModelError
from napari_panda.models.member import save_network
from napari_panda.models.nn.network import Network
from napari_panda.models.spec import (
    EncoderSpec,
    Figure,
    MemberSpec,
    ModelSpec,
    NetworkSpec,
    Preprocessing,
    SlideHeadSpec,
    TrainingData,
)
from napari_panda.models.zoo.catalogue import WINNER
from napari_panda.models.zoo.checkpoints import read_checkpoint
from napari_panda.models.zoo.winner_files import B0_FILES, B1_FILES, LICENCE, PRIVATE_QWK, PUBLIC_QWK, REPOSITORY
from napari_panda.tissue.tiles import Tiling

CALIBRATION_FILE = Path(__file__).with_name("winner_calibration.json")  # from benchmarks/winner_calibration.py
B0 = NetworkSpec(
    tiling=Tiling(layout="sheet", mpp=2.0, level_tolerance=0.12, tile_px=256, sheet_side=6),
    preprocessing=Preprocessing(channel_order="bgr", invert=True),
    encoder=EncoderSpec(architecture="tf_efficientnet_b0", pooling="average"),
    slide_head=SlideHeadSpec(kind="cumulative", primary=False, hidden=()),
)
B1 = NetworkSpec(
    tiling=Tiling(layout="sheet", mpp=2.0, level_tolerance=0.12, tile_px=192, sheet_side=8, by_columns=True),
    preprocessing=Preprocessing(invert=True),
    encoder=EncoderSpec(architecture="tf_efficientnet_b1", pooling="gem"),
    slide_head=SlideHeadSpec(kind="cumulative", hidden=(), gate=True),
)
# Each family has half the say. Half of the B0 family's is the mean of its folds, and the other half is fold 0 again.
SHARES = dict.fromkeys(B0_FILES, 1 / 20) | {B0_FILES[0]: 1 / 20 + 1 / 4} | dict.fromkeys(B1_FILES, 1 / 6)


def winner_spec() -> ModelSpec:
    fitted = json.loads(CALIBRATION_FILE.read_bytes())
    reported = "test set, with test-time augmentation, as its authors report"
    return ModelSpec(
        name=WINNER,
        description=f"The eight EfficientNets of the team that won the PANDA challenge (github.com/{REPOSITORY}).",
        licence=LICENCE,
        validation=f"Its authors report weighted kappa {PRIVATE_QWK} and {PUBLIC_QWK} on PANDA's two test sets, "
        "with test-time augmentation. This conversion was not tested on their published files.",
        coarsest_mpp=2.5,
        members=tuple(
            MemberSpec(weights="fold.safetensors", network=_network_of(name), weight=share * len(SHARES))
            for name, share in SHARES.items()
        ),
        augmentation="gpu",
        calibration=fitted["calibration"],
        data=TrainingData(
            description="PANDA's training slides, from Radboud UMC and Karolinska Institutet "
            "(Bulten et al., Nature Medicine 2022), less those whose labels the team doubted."
        ),
        figures=(
            Figure(name="QWK", value=PRIVATE_QWK, measured_on=f"PANDA's private {reported}"),
            Figure(name="QWK", value=PUBLIC_QWK, measured_on=f"PANDA's public {reported}"),
            *fitted["figures"],
        ),
        weaknesses=(
            "It has seen nearly every PANDA slide, and cannot recognise them. Results on those slides flatter it.",
            "Its probabilities, its threshold for benign and its ranges were fitted on the out-of-fold scores of an "
            "earlier B1 network of the team's, not on this ensemble's. They have not been checked at another lab.",
            "Its authors' figures are for two grids and all flips and turns. On a CPU it sees one grid and one view, "
            "unless test-time augmentation is switched on.",
            "The bundled model draws its map and judges whether tissue is familiar. It knows little tissue, so fewer "
            "benign slides are cleared than the figure says.",
        ),
    )


def convert(name: str, checkpoint: bytes, target: Path) -> None:
    """The published file's tensors come in the same order as ours, under other names."""
    network = Network(_network_of(name))
    try:
        stored = read_checkpoint(checkpoint)
        tensors = stored if name in B0_FILES else stored["state_dict"]
        head = {key: part for key, part in tensors.items() if "myfc." in key or "._fc." in key}
        pooling = {key: part for key, part in tensors.items() if "._avg_pooling." in key}
        _load_in_order(network.encoder.body, [part for key, part in tensors.items() if key not in head | pooling])
        _load_in_order(network.slide_head, list(head.values()))
        if name in B1_FILES:
            (network.encoder.power.data,) = (power.reshape(()).float() for power in pooling.values())
    except (pickle.UnpicklingError, EOFError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{name} does not hold the tensors of the winners' network, and nothing else.") from error
    save_network(network, target)


def _network_of(name: str) -> NetworkSpec:
    return B0 if name in B0_FILES else B1


def _load_in_order(module: nn.Module, tensors: list[Tensor]) -> None:
    module.load_state_dict(dict(zip(module.state_dict(), tensors, strict=True)))
