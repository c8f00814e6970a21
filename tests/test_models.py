import json

import numpy as np
import pytest
import torch

import napari_panda as panda
from napari_panda.models.runtime.devices import choose_device
from tests.helpers import BAG, MOSAIC, write_model


def edit_spec(folder, change):
    spec = json.loads((folder / "model.json").read_bytes())
    change(spec)
    (folder / "model.json").write_text(json.dumps(spec))


def encoder_of(spec):
    return spec["members"][0]["network"]["encoder"]


DAMAGE = {
    "has no model.json": lambda folder: (folder / "model.json").unlink(),
    "model.json is damaged": lambda folder: (folder / "model.json").write_text('{"name": '),
    "newer format 3": lambda folder: edit_spec(folder, lambda spec: spec.update(format_version=3, extra=1)),
    "0.safetensors is missing": lambda folder: (folder / "0.safetensors").unlink(),
    "0.safetensors is damaged": lambda folder: (folder / "0.safetensors").write_bytes(b"\x10" * 99),
    "does not fit": lambda folder: edit_spec(folder, lambda spec: encoder_of(spec).update(architecture="test_resnet")),
    "timm .* has no encoder": lambda folder: edit_spec(folder, lambda spec: encoder_of(spec).update(architecture="x")),
    "members.0.weights": lambda folder: edit_spec(folder, lambda s: s["members"][0].update(weights="../a.safetensors")),
    "architecture": lambda folder: edit_spec(folder, lambda spec: encoder_of(spec).update(architecture="hf-hub:a/b")),
    "may not load files": lambda folder: edit_spec(
        folder, lambda spec: encoder_of(spec).update(arguments={"checkpoint_path": "a.pth"})
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_model_gets_a_clear_message(tmp_path, message):
    folder = write_model(tmp_path / "model", BAG)
    DAMAGE[message](folder)
    with pytest.raises(panda.ModelError, match=message):
        panda.load_model(folder)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(panda.ModelError, match=r"no model “nope”.*bundled"):
        panda.load_model("nope")


def test_a_gpu_is_preferred_where_present(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(None).type == "mps"
    with pytest.raises(panda.ModelError, match="Choose from: auto, mps, cpu"):
        choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_device(None).type == "cuda"


def test_tiles_of_any_size_are_scored_each_by_itself(bundled, biopsy):
    images = [biopsy.image[300:428, 600:728], biopsy.image[250:600, 1500:1700], biopsy.image[400:440, 900:990]]
    scores = bundled.score_tiles(images, 1.0)
    assert scores.shape == (3, 4)
    assert scores.sum(axis=1) == pytest.approx(1)
    assert bundled.score_tiles(images[1:2], 1.0)[0] == pytest.approx(scores[1], abs=0.02)
    assert bundled.score_tiles([], 1.0).shape == (0, 4)


@pytest.mark.parametrize(
    ("image", "mpp", "message"),
    [(np.ones((9, 9, 3)), 1, "uint8"), (np.ones((9, 9), np.uint8), 1, "height, width, 3"), (None, 8, "too coarse")],
)
def test_tiles_that_would_be_misread_are_refused(bundled, image, mpp, message):
    with pytest.raises(panda.RefusedError, match=message):
        bundled.score_tiles([image], mpp)


def test_a_class_that_the_head_lacks_has_no_probability(tmp_path, biopsy):
    network = BAG | {"slide_head": None, "pattern_head": {"classes": [3, 4, 5]}}
    scores = panda.load_model(write_model(tmp_path / "m", network)).score_tiles([biopsy.image[:99, :99]], 1)
    assert (scores[0, 0], scores.sum()) == (0, pytest.approx(1))


def test_eight_flips_make_a_mosaics_cells_turn_with_it(tmp_path):
    member = panda.load_model(write_model(tmp_path / "m", MOSAIC, flips=8), "cpu").members[0]
    mosaic = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    mosaic[:64, :128] = 255
    (whole, cells), (turned_whole, turned_cells) = (member.embed_mosaic(s.copy()) for s in (mosaic, np.rot90(mosaic)))
    assert torch.allclose(whole, turned_whole, rtol=1e-3, atol=1e-8)
    assert torch.allclose(cells.view(4, 4, -1).rot90(), turned_cells.view(4, 4, -1), rtol=1e-3, atol=1e-8)


def test_padding_a_bag_does_not_change_its_output(tmp_path):
    network = panda.load_model(write_model(tmp_path / "m", BAG), "cpu", fast=False).members[0].network
    features = torch.randn(1, 12, network.encoder.width, generator=torch.Generator().manual_seed(0))
    tissue = torch.tensor([[1, 0.5, 1, 0.2, 1] + [0] * 7])
    expected = network.slide_logits(features[:, :5], tissue[:, :5])
    assert torch.allclose(network.slide_logits(features, tissue), expected, atol=1e-5)
