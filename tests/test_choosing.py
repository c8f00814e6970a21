import shutil

import pytest

import napari_panda as panda
from napari_panda.models.zoo.catalogue import installed_models
from tests.helpers import BAG, MOSAIC, write_model


def test_an_added_model_outlives_its_folder_and_the_choice_is_remembered(run, tmp_path):
    folder = write_model(tmp_path / "mine", BAG, validation="Tried on nine slides.")
    assert not run("models", "get", folder)
    shutil.rmtree(folder)
    assert panda.load_model().name == "bundled"
    assert not run("models", "use", "mine")
    assert panda.load_model().name == "mine"
    assert not run("models", "list")
    assert not run("models", "remove", "mine")
    assert panda.load_model().name == "bundled"


def test_the_list_shows_cards_and_names_a_damaged_model(run, tmp_path, capsys):
    run("models", "get", write_model(tmp_path / "mine", BAG, validation="Tried on nine slides."))
    run("models", "get", write_model(tmp_path / "cut", BAG))
    (installed_models()["cut"] / "model.json").write_text("{")
    assert not run("models", "list")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("bundled (default)", "Tried on nine slides.", "model.json is damaged"))
    assert "damaged" in run("models", "use", "cut")


def test_a_namesake_never_replaces_an_installed_model(run, tmp_path):
    first, second = write_model(tmp_path / "a" / "run", BAG), write_model(tmp_path / "b" / "run", MOSAIC)
    for folder in (first, second, first):
        assert not run("models", "get", folder)
    assert list(installed_models()) == ["bundled", "run", "run-2"]
    assert panda.load_model("run").version == panda.load_model(first).version


def test_an_incomplete_model_is_not_added(run, tmp_path):
    (write_model(tmp_path / "mine", BAG) / "0.safetensors").unlink()
    assert "incomplete" in run("models", "get", tmp_path / "mine")
    assert list(installed_models()) == ["bundled"]


def test_a_default_that_has_gone_is_reported_and_not_swapped(run, tmp_path):
    run("models", "get", write_model(tmp_path / "mine", BAG))
    run("models", "use", "mine")
    shutil.rmtree(installed_models()["mine"])
    with pytest.raises(panda.ModelError, match="default model “mine” is gone"):
        panda.load_model()


def test_a_model_on_the_hub_is_added_by_name(run, tmp_path, monkeypatch):
    assert "could not be fetched" in run("models", "get", "hf-hub:owner/name")  # the tests run the client offline
    folder = write_model(tmp_path / "shared", BAG)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {"owner/name": str(folder)}[name])
    assert not run("models", "get", "hf-hub:owner/name")
    assert panda.load_model("shared").version == panda.load_model(folder).version
