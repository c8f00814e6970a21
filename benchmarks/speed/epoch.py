"""A training epoch from the tile cache, against a plain 32-bit loop that cuts its tiles from the slides."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import openslide
import torch

from benchmarks.speed.common import Bench, seconds, versus
from training.cluster import Cluster
from training.data.cache import Entry, fill_cache
from training.data.inventory import DataOptions, take_inventory
from training.data.sources import LabelledSlide
from training.fitting.augment import augment
from training.fitting.bag_dataset import BagDataset
from training.fitting.inputs import Pixels
from training.fitting.learner import Learner
from training.fitting.stage import run_stage
from training.fitting.start import Start
from training.recipe import Recipe, load_recipe

DRAWS = 1024


def measure(bench: Bench) -> Iterator[str]:
    for name in ("default", "bundled"):
        recipe = load_recipe(name, ["encoder.pretrained=false", f"stages.tiles.draws={DRAWS}"], epochs=1)
        ours, plain = (bench.apart(side, recipe, bench.data, bench.scratch / "tiles") for side in (_ours, _plain))
        yield versus(f"{DRAWS} tiles of the {name} recipe", ours, "the plain loop", plain)


def _ours(recipe: Recipe, data: Path, cache: Path) -> float:
    cluster, stage = Cluster.launch(), recipe.stages["tiles"]
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w") as log, redirect_stdout(log):
        entries: list[Entry] = fill_cache(cache, take_inventory(DataOptions(data))[0], recipe, cluster)[0]
        draws, none = (
            BagDataset(entries, Pixels(recipe), recipe, stage, 0),
            BagDataset([], Pixels(recipe), recipe, stage, None),
        )
        learner = Learner(Start(recipe).network(0, 0), recipe, stage)
        return seconds(lambda: run_stage(learner, draws, none, Path(folder), 0, cluster))


def _plain(recipe: Recipe, data: Path, cache: Path) -> float:
    """The same network and augmentation. Its slides stay open, and it knows where the tissue is."""
    from PIL import Image

    import napari_panda as panda
    from napari_panda.tissue.detection import find_tissue
    from napari_panda.tissue.tiles import plan_tiles

    tiling, stage, rng = recipe.tiling, recipe.stages["tiles"], np.random.default_rng(0)
    places = []
    for source in take_inventory(DataOptions(data))[0]:
        assert isinstance(source, LabelledSlide)
        with panda.open_slide(source.path) as ours:
            plan, slide = plan_tiles(ours, find_tissue(ours), tiling), openslide.OpenSlide(source.path)
            places += [(slide, ours.known_mpp, corner) for corner in plan.grid.corners(plan.cells)]

    def tile() -> torch.Tensor:
        slide, mpp, corner = places[rng.integers(len(places))]
        level = slide.get_best_level_for_downsample(1.05 * tiling.mpp / mpp)
        side = round(tiling.tile_px * tiling.mpp / mpp / slide.level_downsamples[level])
        region = slide.read_region(tuple((corner / mpp).astype(int).tolist()), level, (side, side)).convert("RGB")
        pixels = np.array(region.resize((tiling.tile_px,) * 2, Image.Resampling.BILINEAR))
        return augment(torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous(), recipe.augmentation, rng)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = Start(recipe).network(0, 0).to(device, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    optimiser, started = torch.optim.AdamW(network.parameters()), time.perf_counter()
    for _ in range(DRAWS // stage.batch):
        pixels = network.prepare(torch.cat([tile() for _ in range(stage.batch)]).to(device)).contiguous()
        labels = torch.randint(4, (stage.batch,), device=device)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network.pattern_head(network.encoder(pixels)), labels).backward()
        optimiser.step()
    return time.perf_counter() - started
