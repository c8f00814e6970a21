"""Slide to grade with five B3 mosaic models, against the same recipe in plain and in tuned PyTorch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import openslide
import torch
from safetensors.torch import load_file

import napari_panda as panda
from benchmarks.speed.common import Bench, seconds, shown, versus
from napari_panda.models.member import save_network
from napari_panda.models.model import cached_model
from napari_panda.models.nn.network import Network
from napari_panda.models.runtime.allocator import keep_freed_memory
from napari_panda.models.runtime.compiled import has_bfloat16
from napari_panda.models.spec import MemberSpec, ModelSpec, read_spec
from napari_panda.models.zoo.catalogue import BUNDLED
from napari_panda.models.zoo.writing import write_model
from training.fitting.start import Start
from training.recipe import load_recipe

MEMBERS, SIDE, TILE = 5, 8, 192


def measure(bench: Bench) -> Iterator[str]:
    folder = bench.scratch / "five-b3"
    if not folder.exists():
        bench.apart(_write, folder)
    slides = [path for path in bench.real if (panda.open_slide(path).mpp or 1) < 0.6]
    for path in (slides[-1], slides[0]):
        for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
            mosaics, loading, grade, whole = bench.apart(_ours, folder, path, device)
            plain = bench.apart(_pytorch, folder, path, device, False)
            work = f"{path.stem[:8]} on {device}"
            yield f"{work}: its tissue fills {mosaics:g} mosaics, of which PyTorch sees one; loading {shown(loading)}"
            yield versus(f"{work}, the grade", grade, "plain PyTorch", plain)
            yield versus(f"{work}, with the pattern map", whole, "plain PyTorch's grade", plain)
            yield versus(
                f"{work}, the grade", grade, "tuned PyTorch", bench.apart(_pytorch, folder, path, device, True)
            )
            if device == "cpu" and has_bfloat16():
                yield versus(
                    f"{work}, without bfloat16", bench.apart(_ours, folder, path, device, False)[2], "plain", plain
                )


def mosaic_of(path: Path) -> torch.Tensor:
    """The papers' way: read the middle level whole, pad it, and take the darkest tiles."""
    with openslide.OpenSlide(path) as slide:
        image = np.asarray(slide.read_region((0, 0), 1, slide.level_dimensions[1]).convert("RGB"))
    image = np.pad(image, [(-n % TILE // 2, -n % TILE - -n % TILE // 2) for n in image.shape[:2]] + [(0, 0)], "maximum")
    tiles = image.reshape(-1, TILE, image.shape[1] // TILE, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3)
    darkest = np.resize(tiles[tiles.sum(axis=(1, 2, 3)).argsort()[: SIDE**2]], (SIDE, SIDE, TILE, TILE, 3))
    return torch.from_numpy(darkest.swapaxes(1, 2).reshape(1, SIDE * TILE, SIDE * TILE, 3)).permute(0, 3, 1, 2)


def _write(folder: Path) -> None:
    """ImageNet's encoders, which are fetched, under untrained heads."""
    start, weights = Start(load_recipe("paper")), []
    for number in range(MEMBERS):
        network = start.network(number, number)
        save_network(network, path := folder.with_name(f"{number}.safetensors"))
        weights.append(path)
    members = (MemberSpec(weights="w.safetensors", network=start.spec),) * MEMBERS
    write_model(folder, ModelSpec(name="five-b3", licence="CC0", coarsest_mpp=2.5, members=members), weights)


def _ours(folder: Path, path: Path, device: str, bfloat16: bool = True) -> tuple[float, ...]:
    if not bfloat16:
        from napari_panda.models.runtime import compiled

        compiled.has_bfloat16 = lambda: False
    models = []
    loading = seconds(lambda: models.append(panda.load_model(folder, device)))

    def grade(**options: bool) -> int:
        with panda.open_slide(path) as slide:
            return -(-len(panda.grade(slide, models[0], **options).tiles.cells) // SIDE**2)

    cached_model(BUNDLED, device)
    return grade(grade_only=True), loading, seconds(lambda: grade(grade_only=True)), seconds(grade) if bfloat16 else 0


@torch.inference_mode()
def _pytorch(folder: Path, path: Path, device: str, tuned: bool) -> float:
    layout = torch.channels_last if tuned else torch.contiguous_format
    if tuned:
        keep_freed_memory()
    networks = []
    for member in read_spec(folder).members:
        (network := Network(member.network)).load_state_dict(load_file(folder / member.weights))
        networks.append(network.eval().to(device, memory_format=layout))  # type: ignore[call-overload]

    def grade(members: list[Network]) -> None:
        pixels = members[0].prepare(mosaic_of(path).to(device)).contiguous(memory_format=layout)
        with torch.autocast(device, torch.bfloat16, enabled=tuned and (device != "cpu" or has_bfloat16())):
            for network in members:
                network.slide_head(network.encoder(pixels)).cpu()

    grade(networks[:1])
    return seconds(lambda: grade(networks))
