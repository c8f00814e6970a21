import numpy as np
import pytest
import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

import napari_panda as panda
from napari_panda.models import member
from napari_panda.models.runtime import bfloat16, compiled
from napari_panda.models.runtime.embedding import TorchEmbedder
from napari_panda.synthetic import write_cohort
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.tiles import Tiling, assemble_mosaic, plan_tiles, read_tiles
from tests.helpers import BAG, MOSAIC, write_model

TOLERANCE = {"cpu": 0.0001, "cuda": 0.02}  # in 32 bits, and in 16
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


@pytest.fixture(scope="module", params=["synthetic", "real"])
def slides(request, tmp_path_factory):
    if request.param == "synthetic":
        write_cohort(
            folder := tmp_path_factory.mktemp("cohort"), slides=6, seed=4, length_mm=1.2, width_mm=0.4, mpp=2.0
        )
        return [panda.open_slide(path) for path in sorted((folder / "train_images").iterdir())]
    shared_data = request.getfixturevalue("shared_data")
    by_size = sorted((shared_data / "panda-mini" / "train_images").iterdir(), key=lambda path: path.stat().st_size)
    return [panda.open_slide(path) for path in by_size[:24:4]]


def largest_change(slides, *models):
    if models[0].device.type == "cpu":
        assert all(isinstance(one._embedder, compiled.CompiledEmbedder) for one in models[0].members)
    answers = [[panda.grade(slide, model, grade_only=True).distribution for slide in slides] for model in models]
    assert np.ptp(answers[0], axis=0).max() > 0.2, "the model must tell the slides apart"
    return np.abs(np.subtract(*answers)).max()


@pytest.mark.parametrize("device", DEVICES)
def test_the_bundled_model_gives_the_plain_answer(slides, device):
    assert (
        largest_change(slides, *(panda.load_model("bundled", device, fast) for fast in (True, False)))
        < TOLERANCE[device]
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_mosaic_model_gives_the_plain_answer(slides, tmp_path, device):
    def make_sensitive(network):
        """Its batch norms take on the slides' statistics, so the head magnifies what differs between them."""
        plans = [plan_tiles(slide, find_tissue(slide), network.spec.tiling) for slide in slides]
        mosaics = [
            assemble_mosaic(next(read_tiles(*pair, 16))[0], Tiling(sheet_side=4))
            for pair in zip(slides, plans, strict=True)
        ]
        for module in network.modules():
            module.momentum = 1.0
        network.slide_head(network.embed(torch.from_numpy(np.stack(mosaics)).permute(0, 3, 1, 2)))
        network.slide_head[-1].weight.mul_(4)

    folder = write_model(tmp_path / "m", MOSAIC, change=make_sensitive)
    assert (
        largest_change(slides, *(panda.load_model(folder, device, fast) for fast in (True, False))) < TOLERANCE[device]
    )


def test_bfloat16_is_used_only_where_it_keeps_the_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "has_bfloat16", lambda: True)  # a processor without it runs such a graph in 32 bits
    monkeypatch.setattr(bfloat16, "SMALLEST_MOSAIC_PX", 256)
    for gain, precision in ((0.01, "bf16"), (1e7, "f32")):
        folder = write_model(tmp_path / precision, MOSAIC, change=lambda n, by=gain: n.slide_head[-1].weight.mul_(by))
        assert [panda.load_model(folder, "cpu").members[0]._embedder.precision for _ in range(2)] == [precision] * 2


def test_rounded_weights_fit_bfloat16_and_keep_the_features(tmp_path):
    def learn_statistics(network):
        for module in network.modules():
            module.momentum = 1.0
        network.embed(torch.from_numpy(bfloat16.sample_mosaic(network.spec)).permute(0, 3, 1, 2))

    folder = write_model(tmp_path / "m", MOSAIC, change=learn_statistics)
    network = panda.load_model(folder, "cpu", fast=False).members[0].network
    rounded = bfloat16.with_rounded_weights(network, mosaic := bfloat16.sample_mosaic(network.spec))
    joined = fuse_conv_bn_eval(rounded.encoder.body.conv_stem, rounded.encoder.body.bn1).weight
    assert torch.allclose(joined, joined.bfloat16().float(), rtol=1e-5)
    before, after = (TorchEmbedder(one, torch.device("cpu"), False)(mosaic)[0, 0] for one in (network, rounded))
    assert 0 < (after - before).norm() < 0.01 * before.norm()


def test_a_conversion_is_kept_and_a_damaged_one_is_made_again(tmp_path, biopsy, monkeypatch):
    monkeypatch.setenv("NAPARI_PANDA_CACHE", str(tmp_path))
    folder, tiles, conversions = write_model(tmp_path / "m", BAG), [biopsy.image[300:500, 600:800]], []
    monkeypatch.setattr(
        member, "converted_embedder", lambda *a: conversions.append(1) or compiled.converted_embedder(*a)
    )
    scores = [panda.load_model(folder, "cpu").score_tiles(tiles, 1) for _ in range(2)]
    assert len(conversions) == 1
    next(tmp_path.glob("encoders/*/f32.bin")).write_bytes(b"cut")
    scores.append(panda.load_model(folder, "cpu").score_tiles(tiles, 1))
    assert len(conversions) == 2
    assert np.ptp(scores, axis=0).max() < 1e-6


def test_an_encoder_that_converts_wrongly_runs_in_pytorch(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NAPARI_PANDA_CACHE", str(tmp_path))
    monkeypatch.setattr(compiled.CompiledEmbedder, "__call__", lambda *_: torch.ones(1))
    model = panda.load_model(write_model(tmp_path / "m", BAG), "cpu")
    assert isinstance(model.members[0]._embedder, TorchEmbedder) and "runs in PyTorch" in caplog.text
    assert not list(tmp_path.glob("encoders/*"))


def test_half_precision_gives_way_where_it_overflows(tmp_path):
    def huge(network):
        network.encoder.body.conv_stem.weight.mul_(1e6)

    network = panda.load_model(write_model(tmp_path / "m", BAG, change=huge), "cpu", fast=False).members[0].network
    tiles = np.full((2, 64, 64, 3), 200, np.uint8)
    half, whole = (TorchEmbedder(network, torch.device("cpu"), half)(tiles) for half in (True, False))
    assert torch.equal(half, whole)
