"""What a recipe costs: `python -m benchmarks.training_cost SLIDE... [--recipe NAME]`

Cutting and the training rate are measured here. Peak memory is counted from tensors' shapes in mixed precision,
without running them, so it lacks a GPU's own overhead and workspaces.
"""

import tempfile
import time
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
import typer
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from napari_panda.models.nn.network import Network
from napari_panda.models.runtime.allocator import keep_freed_memory
from napari_panda.terminal import console
from training.data.cache import Entry
from training.data.cutting import cut
from training.data.sources import LabelledSlide
from training.fitting.learner import Learner
from training.fitting.start import Start
from training.recipe import Recipe, load_recipe
from training.tables import Label

LARGEST_BAG = 2000  # tiles: about 25 mm² of tissue


def main(slides: list[Path], recipe: str = "default", setting: list[str] = typer.Option([], "--set")) -> None:  # noqa: B008
    keep_freed_memory()
    chosen = load_recipe(recipe, ["encoder.pretrained=false", *setting])
    console.print(f"Peak memory of a step: {peak_bytes(chosen) / 2**30:.1f} GiB")
    with tempfile.TemporaryDirectory() as cache:
        entries = [Entry(LabelledSlide(Label("", 0), p, None, None, ("",), ""), Path(cache) / p.name) for p in slides]
        started = time.process_time()
        for entry in entries:
            cut((entry.source, entry.path), chosen.tiling, chosen.shifts, chosen.coarsest_mpp)
        seconds = (time.process_time() - started) / len(slides)
        size = sum(path.stat().st_size for path in Path(cache).rglob("*")) / len(slides)
        tiles = sum(len(entry.index().tissue) for entry in entries) / len(slides)
    console.print(f"Cutting a slide: {seconds:.1f} CPU-seconds, {size / 1e6:.1f} MB, {tiles:.0f} tiles")
    console.print(f"Forward and backward: {seconds_per_image(chosen):.3g} CPU-seconds for each mosaic or tile")


class LiveBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._sizes: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor):
                self._sizes[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self._sizes.values()))
        return result


def peak_bytes(recipe: Recipe) -> int:
    stage, spec = recipe.stages["slides"], Start(recipe).spec
    count = stage.batch * (1 if recipe.tiling.is_mosaic else LARGEST_BAG)
    with FakeTensorMode(allow_non_fake_inputs=True), LiveBytes() as live:
        learner = Learner(Network(spec), recipe, stage)
        with torch.autocast("cpu", torch.bfloat16):
            features = learner.embed(_images(recipe, count))
        features.float().sum().backward()
    optimiser_state = 8 * sum(parameter.numel() for parameter in learner.parameters())
    return live.peak + optimiser_state


def seconds_per_image(recipe: Recipe) -> float:
    learner = Learner(Start(recipe).network(0, 0), recipe, recipe.stages["slides"])
    images = _images(recipe, 1 if recipe.tiling.is_mosaic else 64)
    for _ in range(2):  # the first pass warms up
        started = time.process_time()
        learner.embed(images).sum().backward()
    return (time.process_time() - started) / len(images)


def _images(recipe: Recipe, count: int) -> torch.Tensor:
    side = recipe.tiling.tile_px * (recipe.tiling.sheet_side if recipe.tiling.is_mosaic else 1)
    return torch.zeros(count, 3, side, side, dtype=torch.uint8)


if __name__ == "__main__":
    typer.run(main)
