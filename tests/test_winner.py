"""The published files are stood in for by checkpoints of the same layout, with random weights."""

import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from efficientnet_pytorch import EfficientNet

import napari_panda as panda
from napari_panda.models.zoo import winner, winner_files
from napari_panda.models.zoo.catalogue import installed_models
from napari_panda.synthetic import draw_biopsy
from training.fitting.start import Start
from training.recipe import load_recipe


class TheirNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.basemodel = EfficientNet.from_name("efficientnet-b0")
        self.basemodel._fc = torch.nn.Identity()
        self.myfc = torch.nn.Linear(1280, 5)

    def forward(self, mosaic):
        return self.myfc(self.basemodel.extract_features(mosaic).mean((2, 3)))


def their_mosaic(image):
    pads = [(-side % 256 // 2, -side % 256 - -side % 256 // 2) for side in image.shape[:2]]
    padded = np.pad(image, [*pads, (0, 0)], constant_values=255)
    tiles = [
        padded[y : y + 256, x : x + 256] for y in range(0, len(padded), 256) for x in range(0, padded.shape[1], 256)
    ]
    tiles = (sorted(tiles, key=np.sum) + [np.full((256, 256, 3), 255, np.uint8)] * 36)[:36]
    mosaic = np.vstack([np.hstack(tiles[start : start + 6]) for start in range(0, 36, 6)])
    return torch.tensor((255 - mosaic[..., ::-1]) / 255, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.fixture(scope="module")
def image():
    return draw_biopsy({3: 0.3, 5: 0.3}, seed=1, length_mm=5, mpp=1.94, cores=2).image[:-16, :-32]


@pytest.fixture(scope="module")
def published(tmp_path_factory, image):
    """Two networks in five files. Batch norm is fitted to tissue, so that their outputs depend on their input."""
    folder, networks = tmp_path_factory.mktemp("final_models"), []
    for seed in range(2):
        torch.manual_seed(seed)
        networks.append(TheirNetwork())
        for module in networks[-1].modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
        with torch.no_grad():
            networks[-1](their_mosaic(image)[..., :512, :512])
            networks[-1].myfc.bias += torch.tensor([6.0, 3, 0, -3, -6])
    networks = [networks[fold % 2].eval() for fold in range(5)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        for fold, network in enumerate(networks):
            torch.save(
                network.state_dict(), folder / winner_files.FILE_NAME.format(fold), _use_new_zipfile_serialization=False
            )
    return folder, networks


@pytest.fixture
def files(published, tmp_path, monkeypatch):
    folder = shutil.copytree(published[0], tmp_path / "files")
    monkeypatch.setattr(
        winner_files, "BLOB_IDS", [winner_files.blob_id(p.read_bytes()) for p in sorted(folder.iterdir())]
    )
    return folder


@pytest.fixture(autouse=True)
def server(files, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=files)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(winner_files, "ADDRESS", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        http.shutdown()


def test_blob_ids_are_gits():
    assert winner_files.blob_id(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def test_the_downloaded_model_scores_as_the_original_package_does(run, published, image, slide_file, capsys):
    assert not run("models", "get", "panda-winner", "--yes")
    assert "CC BY-NC 4.0" in capsys.readouterr().out
    model = panda.load_model("panda-winner", "cpu", fast=False)
    result = panda.grade(panda.open_slide(slide_file(image, mpp=1.94)), model)
    with torch.no_grad():
        even, odd = (network(their_mosaic(image)).sigmoid()[0].numpy() for network in published[1][:2])
        in_rgb = published[1][0](their_mosaic(image).flip(1)).sigmoid()[0].numpy()
    assert abs(in_rgb - even).max() > 0.005  # so a wrong input would show
    expected = (3 * even + 2 * odd) / 5
    assert 1 - np.cumsum(result.answer.uncalibrated)[:5] == pytest.approx(expected, abs=1e-4)
    assert result.answer.published_grade == round(float(expected.sum()))
    assert result.tiles.expected_grade.std() > 0


def test_files_fetched_by_hand_can_start_an_ldl_fine_tune(run, files, published):
    assert not run("models", "get", files, "--yes")
    network = Start(load_recipe("paper", ["start_from=panda-winner"])).network(fold=1, seed=0)
    assert network.encoder.body.conv_stem.weight.equal(published[1][1].basemodel._conv_stem.weight)
    assert (network.spec.slide_head.kind, network.spec.preprocessing.channel_order) == ("ldl", "bgr")


def test_nothing_is_installed_from_a_wrong_or_missing_file_or_without_consent(run, files, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert run("models", "get", "panda-winner") == 1
    first = files / winner_files.FILE_NAME.format(0)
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
        winner.convert(checkpoint.getvalue(), tmp_path / "out.safetensors")
    assert not (tmp_path / "touched").exists()
