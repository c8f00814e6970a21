"""A folder of slides to tile scores, from the command's start to its end, against WSInfer with the same networks."""

import csv
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from benchmarks.speed.common import Bench, seconds, versus

COMMAND = [sys.executable, "-c", "from napari_panda.cli.main import main; main()"]


def measure(bench: Bench) -> Iterator[str]:
    tiling = bench.apart(_script_bundled, script := bench.scratch / "bundled.pt")
    for title, paths in (("1 slide", bench.real[-1:]), ("24 slides", bench.real[:: len(bench.real) // 24][:24])):
        with tempfile.TemporaryDirectory() as name:
            (slides := Path(name) / "slides").mkdir()
            for path in paths:
                shutil.copyfile(path, slides / path.name)
            bench.apart(_ours, paths[-1], Path(name) / "converting")
            ours, our_tiles = bench.apart(_ours, slides, Path(name) / "ours")
            theirs, their_tiles = bench.apart(_wsinfer, slides, Path(name) / "theirs", script, tiling)
        yield versus(f"{title}, {our_tiles} tiles", ours, f"WSInfer, {their_tiles} tiles", theirs)
        yield versus(f"{title}, each tile", ours / our_tiles, "WSInfer", theirs / their_tiles)


def _ours(slides: Path, out: Path) -> tuple[float, int]:
    taken = seconds(lambda: subprocess.run([*COMMAND, "grade", slides, "--out", out], check=True, capture_output=True))
    return taken, sum(len(json.loads(path.read_bytes())["result"]["tiles"]["cells"]) for path in out.glob("*.json"))


def _wsinfer(slides: Path, out: Path, script: Path, tiling: dict) -> tuple[float, int]:
    """Through the two functions that its command calls, since the command itself first fetches a list of models."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    multiprocessing.set_start_method("fork", force=True)  # as its command has it on Linux

    def run() -> None:
        import zarr.storage

        # WSInfer 0.6 patches this class of zarr 2 on import, though its OpenSlide backend never uses it.
        vars(zarr.storage).setdefault("KVStore", type("KVStore", (), {}))
        from wsinfer.modellib.models import LocalModelTorchScript
        from wsinfer.modellib.run_inference import run_inference
        from wsinfer.patchlib import segment_and_patch_directory_of_slides
        from wsinfer_zoo.client import ModelConfiguration, TransformConfigurationItem

        px, mpp = tiling["tile_px"], tiling["mpp"]
        steps = [TransformConfigurationItem("Resize", {"size": px}), TransformConfigurationItem("ToTensor", None)]
        configuration = ModelConfiguration("bundled", 4, ["benign", "3", "4", "5"], px, mpp, steps)
        segment_and_patch_directory_of_slides(slides, out, px, mpp, overlap=2 * tiling["margin_px"] / px)
        model = LocalModelTorchScript(config=configuration, model_path=str(script))
        run_inference(slides, out, model, num_workers=min(8, os.cpu_count() or 1))

    with out.with_suffix(".log").open("w") as log, redirect_stdout(log), redirect_stderr(log):
        taken = seconds(run)
    return taken, sum(len(list(csv.DictReader(path.read_text().splitlines()))) for path in out.rglob("*.csv"))


def _script_bundled(path: Path) -> dict:
    import warnings

    import torch

    import napari_panda as panda

    networks = [member.network for member in panda.load_model("bundled", "cpu", fast=False).members]

    class Ensemble(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.networks = torch.nn.ModuleList(networks)

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            return torch.stack([network.pattern_head(network.embed(255 * pixels)) for network in networks]).mean(dim=0)

    tiling = networks[0].spec.tiling
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(Ensemble().eval(), torch.rand(2, 3, tiling.tile_px, tiling.tile_px)).save(path)
    return tiling.model_dump()
