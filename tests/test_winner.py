"""The published files are stood in for by checkpoints of the same layout, with random weights."""

import io
import shutil
from argparse import Namespace
from collections import UserDict
from functools import partial

import numpy as np
import pytest
import torch
from efficientnet_pytorch import EfficientNet

import napari_panda as panda
from napari_panda.models.model import load_members
from napari_panda.models.zoo import winner, winner_files
from napari_panda.models.zoo.catalogue import default_model, installed_models
from napari_panda.synthetic import draw_biopsy
from tests.file_server import serving
from training.fitting.start import Start
from training.recipe import load_recipe


class TheirB0(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.basemodel = EfficientNet.from_name("efficientnet-b0")
        self.basemodel._fc = torch.nn.Identity()
        self.myfc = torch.nn.Linear(1280, 5)

    def forward(self, mosaic):
        return self.myfc(self.basemodel(mosaic))

    @staticmethod
    def mosaic(image):
        return as_input(np.vstack([np.hstack(line) for line in darkest_tiles(image, 256, 6)])[..., ::-1])


class TheirB1(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = EfficientNet.from_name("efficientnet-b1")
        self.net._avg_pooling = torch.nn.ParameterDict({"p": torch.tensor([2.2])})
        gate = torch.nn.ModuleDict({"linear_1": torch.nn.Linear(1280, 160), "linear_2": torch.nn.Linear(160, 1280)})
        self.net._fc = torch.nn.ModuleDict({"1": gate, "3": torch.nn.Linear(1280, 10)})

    def forward(self, mosaic):
        power, gate = self.net._avg_pooling["p"], self.net._fc["1"]
        pooled = (self.net.extract_features(mosaic).clamp(min=1e-6) ** power).mean((2, 3)) ** (1 / power)
        return self.net._fc["3"](pooled * gate.linear_2(gate.linear_1(pooled).relu()).sigmoid())

    @staticmethod
    def mosaic(image):
        return as_input(np.hstack([np.vstack(line) for line in darkest_tiles(image, 192, 8)]))


def darkest_tiles(image, px, side):
    pads = [(-length % px // 2, -length % px - -length % px // 2) for length in image.shape[:2]]
    padded = np.pad(image, [*pads, (0, 0)], constant_values=255)
    tiles = [padded[y : y + px, x : x + px] for y in range(0, len(padded), px) for x in range(0, padded.shape[1], px)]
    tiles = sorted(tiles, key=np.sum) + [np.full((px, px, 3), 255, np.uint8)] * side**2
    return [tiles[start : start + side] for start in range(0, side**2, side)]


def as_input(mosaic):
    return torch.tensor((255 - mosaic) / 255, dtype=torch.float32).permute(2, 0, 1)[None]


def fitted_to(image, kind, seed, bias):
    """Batch norm is fitted to tissue, so that the outputs depend on the input."""
    torch.manual_seed(seed)
    network = kind()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network(kind.mosaic(image)[..., :512, :512])
        list(network.parameters())[-1].add_(torch.tensor(bias))
    return network.eval()


@pytest.fixture(scope="module")
def image():
    return draw_biopsy({3: 0.3, 5: 0.3}, seed=1, length_mm=5, mpp=1.94, cores=2).image[:-16, :-32]


@pytest.fixture(scope="module")
def published(tmp_path_factory, image):
    """Two B0 networks in five files, and one B1 in three, each beside a trainer's state."""
    folder = tmp_path_factory.mktemp("final_models")
    even, odd = (fitted_to(image, TheirB0, seed, [9.0, 7, 5, 2, -2 - seed]) for seed in range(2))
    b1 = fitted_to(image, TheirB1, 2, [9.0, 7, 5, 2, -2, 12, 10, 8, 6, 4])
    state = {"best": np.array(0.2), "hparams": Namespace(folds=UserDict(a=[1])), "state_dict": {}}
    state["state_dict"] = {f"net.{name}": tensor for name, tensor in b1.state_dict().items()}
    contents = [(even, odd)[fold % 2].state_dict() for fold in range(5)] + [state] * 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        for name, content in zip(winner_files.BLOB_IDS, contents, strict=True):
            torch.save(content, folder / name, _use_new_zipfile_serialization=False)
    return folder, (even, odd, b1)


@pytest.fixture
def files(published, tmp_path, monkeypatch):
    folder = shutil.copytree(published[0], tmp_path / "files")
    monkeypatch.setattr(
        winner_files, "BLOB_IDS", {p.name: winner_files.blob_id(p.read_bytes()) for p in folder.iterdir()}
    )
    monkeypatch.setattr("napari_panda.models.zoo.installing.cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("napari_panda.models.zoo.installing.load_members", partial(load_members, fast=False))
    return folder


@pytest.fixture(autouse=True)
def server(files, monkeypatch):
    with serving(files) as http:
        monkeypatch.setattr(winner_files, "ADDRESS", http.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield http


def test_blob_ids_are_gits():
    assert winner_files.blob_id(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def test_the_downloaded_model_scores_as_the_original_package_does(run, published, image, slide_file, capsys):
    assert not run("models", "get", "panda-winner", "--yes")
    assert "CC BY-NC 4.0" in capsys.readouterr().out
    model = panda.load_model(None, "cpu", fast=False)
    assert (model.name, model.augmented) == ("panda-winner", False)
    *steps, result = panda.grade_steps(panda.open_slide(slide_file(image, mpp=1.94)), model)
    with torch.no_grad():
        even, odd, b1 = (network(network.mosaic(image)).sigmoid()[0, :5].numpy() for network in published[1])
        in_rgb = published[1][0](TheirB0.mosaic(image).flip(1)).sigmoid()[0].numpy()
    assert abs(in_rgb - even).max() > 0.005  # so a wrong input would show
    expected = ((even + (3 * even + 2 * odd) / 5) / 2 + b1) / 2
    assert 1 - np.cumsum(result.answer.uncalibrated)[:5] == pytest.approx(expected, abs=1e-5)
    assert result.isup == result.answer.published_grade == round(float(expected.sum())) == 4
    assert result.gleason == result.map_score == "5+3"  # the B1 networks say that pattern 5 is the primary one
    assert result.tiles.expected_grade.std() > 0
    provisional = [step.provisional for step in steps if step.provisional]
    assert 1 - np.cumsum(provisional[0].uncalibrated)[:5] == pytest.approx(even, abs=1e-4)
    assert provisional[-1].distribution == result.distribution


def test_a_broken_download_goes_on_where_it_stopped_and_a_chosen_model_stays(run, server, files):
    assert not run("models", "use", "bundled")
    server.breaks = {winner_files.B0_FILES[1]: 1_000_000}
    assert "Try again" in run("models", "get", "panda-winner", "--yes")
    server.asked.clear()
    assert not run("models", "get", "panda-winner", "--yes")
    assert server.asked[:2] == [(winner_files.B0_FILES[1], 1_000_000), (winner_files.B0_FILES[2], 0)]
    assert default_model() == "bundled"


def test_files_fetched_by_hand_can_start_an_ldl_fine_tune(run, files, published):
    assert not run("models", "get", files, "--yes")
    network = Start(load_recipe("paper", ["start_from=panda-winner"])).network(fold=1, seed=0)
    assert network.encoder.body.conv_stem.weight.equal(published[1][1].basemodel._conv_stem.weight)
    assert (network.spec.slide_head.kind, network.spec.preprocessing.channel_order) == ("ldl", "bgr")


def test_nothing_is_installed_from_a_wrong_or_missing_file_or_without_consent(run, files, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert run("models", "get", "panda-winner") == 1
    first = files / winner_files.B0_FILES[0]
    first.write_bytes(first.read_bytes()[:-1])
    assert "not the published file" in run("models", "get", "panda-winner", "--yes")
    first.unlink()
    assert "404" in run("models", "get", "panda-winner", "--yes")
    assert "lacks the file" in run("models", "get", files, "--yes")
    assert list(installed_models()) == ["bundled"]


def test_pickled_code_is_not_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    torch.save({"myfc.bias": Toucher()}, checkpoint := io.BytesIO(), _use_new_zipfile_serialization=False)
    with pytest.raises(panda.ModelError, match="nothing else"):
        winner.convert(winner_files.B0_FILES[0], checkpoint.getvalue(), tmp_path / "out.safetensors")
    assert not (tmp_path / "touched").exists()
