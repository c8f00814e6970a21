"""Cut and corrupt files, memory running out, and the network."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely
import torch

import napari_panda as panda
from napari_panda.export.report import slide_report
from napari_panda.models.runtime.embedding import Embedding
from napari_panda.results.outcome import Outcome
from napari_panda.results.serialiser import from_header, header_of
from napari_panda.review.review_store import BESIDE
from napari_panda.tissue.detection import find_tissue
from tests.helpers import BAG, painted_result, strips, write_model
from tests.test_formats import WRITERS

ROUNDS = int(os.environ.get("NAPARI_PANDA_FUZZ", "12"))


def spoilt_copies(path):
    """Rewrites the file: cut short, with bytes changed near either end, where headers are, or with digits changed."""
    whole, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    digits = np.flatnonzero((whole >= ord("0")) & (whole <= ord("9")))
    for number in range(ROUNDS):
        spoilt = whole.copy()
        if number % 3 == 0:
            spoilt = spoilt[: rng.integers(len(whole))]
        elif number % 3 == 1:
            spoilt[rng.integers(-min(400, len(whole)), min(400, len(whole)), 5)] = rng.integers(256, size=5)
        else:
            spoilt[rng.choice(digits[:300], 3)] = rng.integers(ord("0"), ord("9") + 1, 3)
        path.write_bytes(spoilt.tobytes())
        yield


@pytest.mark.filterwarnings("ignore")  # decoders remark on what they find
@pytest.mark.parametrize("name", ["tiled.tiff", "interleaved.ome.tiff", "strips.tiff", "picture.PNG", "v3.ome.zarr"])
def test_a_spoilt_slide_gives_a_message_or_a_mask(tmp_path, slide_file, name):
    path = tmp_path / name
    WRITERS[name](path) if name in WRITERS else slide_file(strips((9, 9, 500, 300), size=(512, 768)), 1, name, False)
    messages = []
    for _ in spoilt_copies(path / "0" / "zarr.json" if path.is_dir() else path):
        try:
            with panda.open_slide(path, 1) as slide:
                assert slide.fingerprint and np.asarray(slide.pyramid[-1]).shape[2] == 3
                find_tissue(slide)
        except panda.PandaError as error:
            messages.append(str(error))
    assert messages and all(name in message for message in messages)


@pytest.mark.parametrize("kind", ["review", "result"])
def test_a_spoilt_review_or_result_still_opens(slide_file, home, kind):
    path = slide_file(strips((100, 100, 1400, 300), size=(512, 1536)))
    with panda.open_review(path) as review:
        review.add_outcome(Outcome.of(painted_result(review.slide, lambda x, y: 4 * (x > 700))))
        review.add_region("3", shapely.box(100, 100, 400, 300), panda.Reviewer("first"))
        review.sign("4+3", panda.Reviewer("first"))
    shutil.rmtree(home)
    warned = 0
    for _ in spoilt_copies(
        next((path.parent / BESIDE).glob("*.review.json" if kind == "review" else "results/*/*.npz"))
    ):
        with panda.open_review(path) as review:
            assert "not for diagnosis" in slide_report(review)
            warned += bool(review.warnings)
    assert warned


@pytest.mark.parametrize("name", ["model.json", "0.safetensors"])
def test_a_spoilt_model_gives_a_message_or_scores(tmp_path, name):
    folder, tiles, messages = write_model(tmp_path / "m", BAG), [strips(size=(64, 64))], []
    sound = (folder / name).read_bytes()
    for _ in spoilt_copies(folder / name):
        try:
            assert panda.load_model(folder, fast=False).score_tiles(tiles, 1).sum() == pytest.approx(1)
        except panda.PandaError as error:
            messages.append(str(error))
    assert len(messages) >= ROUNDS // 3  # every cut copy, at least
    (folder / name).write_bytes(sound)
    assert panda.load_model(folder, fast=False).score_tiles(tiles, 1).sum() == pytest.approx(1)


def test_memory_running_out_shrinks_the_batch(tmp_path, biopsy_path, monkeypatch):
    model, slide = panda.load_model(write_model(tmp_path / "m", BAG), "cpu", fast=False), panda.open_slide(biopsy_path)
    expected, forward, room = panda.grade(slide, model), Embedding.forward, [5]

    def cramped(self, images):
        if len(images) > room[0]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(self, images)

    monkeypatch.setattr(Embedding, "forward", cramped)
    assert panda.grade(slide, model).tiles.patterns == pytest.approx(expected.tiles.patterns, abs=1e-5)
    room[0] = 0
    with pytest.raises(panda.ModelError, match="too little free memory"):
        panda.grade(slide, model)


WATCHER = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "urllib.Request"):
        open(os.environ["WATCHED"], "a").write(f"{event} {arguments}\\n")
        raise OSError("no network")
sys.addaudithook(watch)
open(os.environ["WATCHED"], "a").write("watching\\n")
"""


def test_opening_grading_and_exporting_touch_no_network(tmp_path, biopsy_path):
    """In every process, on a first run, which converts the model, and without the settings that quieten libraries."""
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    environment = {name: value for name, value in os.environ.items() if name not in ("CI", "HF_HUB_OFFLINE")}
    environment |= {"PYTHONPATH": str(tmp_path), "WATCHED": str(tmp_path / "log"), "NAPARI_PANDA_CACHE": str(tmp_path)}
    model = write_model(tmp_path / "m", BAG)
    arguments = ["grade", biopsy_path, "--out", tmp_path / "out", "--report", "--model", model, "--device", "cpu"]
    command = [sys.executable, "-c", "from napari_panda.cli.main import main; main()", *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    assert (tmp_path / "log").read_text().splitlines() == ["watching"] * 2
    assert list(tmp_path.glob("encoders/*/f32.xml"))
    assert "://" not in next((tmp_path / "out").glob("*.html")).read_text(encoding="utf-8").replace("://www.w3.org", "")


@pytest.mark.parametrize("fault", [{"gleason": "3+1"}, {"isup": 7}, {"distribution": [1.0]}])
def test_a_stored_answer_that_is_no_grade_counts_as_damage(biopsy_path, fault):
    header = header_of(Outcome.of(painted_result(panda.open_slide(biopsy_path), lambda x, y: 3 + 0 * x)))
    assert from_header(header).answer.isup == 1
    header["prediction"] |= fault
    with pytest.raises(ValueError, match="not a grade"):
        from_header(header)
