"""Small models and damaged slides for the tests."""

import csv

import numpy as np
import tifffile
import torch

from napari_panda.grading.result import GradePrediction, Grading, Provenance
from napari_panda.grading.tile_scores import TileScores
from napari_panda.models.member import save_network
from napari_panda.models.nn.network import Network
from napari_panda.models.spec import ModelSpec, NetworkSpec
from napari_panda.results.outcome import Key, Outcome
from napari_panda.tissue.cores import find_cores
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.outline import tissue_pieces

PINK = (225, 150, 195)
BAG = {
    "tiling": {"mpp": 2, "tile_px": 64},
    "preprocessing": {},
    "encoder": {"architecture": "test_efficientnet"},
    "slide_head": {"reads": ["features", "patterns"], "hidden": [16], "norm": "layer"},
    "pattern_head": {},
}
MOSAIC = {
    "tiling": {"layout": "sheet", "mpp": 2, "tile_px": 64, "sheet_side": 4},
    "preprocessing": {"invert": True},
    "encoder": {"architecture": "test_efficientnet", "pooling": "gem"},
    "slide_head": {"hidden": [16]},
}
TINY = ["encoder.name=test_efficientnet", "encoder.pretrained=false", "tiling.mpp=2", "tiling.tile_px=32"]
TINY_BAGS = [*TINY, "stages.tiles.draws=128", "stages.head.draws=64", "stages.slides.gradient_tiles=32", "flips=1"]


def table(out):
    with (out / "grades.csv").open(encoding="utf-8") as file:
        return {row["image_id"]: row for row in csv.DictReader(file)}


def glass(height=512, width=768):
    return np.full((height, width, 3), 245, np.uint8)


def write_model(folder, *networks, change=None, flips=1, **fields):
    """Random weights; `change` may then set some."""
    folder.mkdir(parents=True)
    members = []
    for number, fields_of_network in enumerate(networks):
        torch.manual_seed(number)
        network = Network(NetworkSpec(**fields_of_network))
        if change:
            with torch.no_grad():
                change(network)
        save_network(network, folder / f"{number}.safetensors")
        members.append({"weights": f"{number}.safetensors", "network": network.spec, "flips": flips})
    spec = ModelSpec(name=folder.name, licence="CC0", coarsest_mpp=2.5, members=members, **fields)
    (folder / "model.json").write_text(spec.model_dump_json(), encoding="utf-8")
    return folder


def always(grade):
    """A `change` that makes an LDL head answer with one grade, whatever it sees."""

    def change(network):
        from napari_panda.models.distributions import label_targets

        head = network.spec.slide_head
        network.slide_head[-1].weight.zero_()
        network.slide_head[-1].bias[: head.bins] = torch.tensor(np.log(label_targets(head.bins, head.sigma)[grade]))

    return change


def painted_result(slide, patterns, cell_um=128, version="0"):
    """A result whose pattern map is given: `patterns(x, y)` maps tiles' centres in µm to 0, 3, 4 or 5."""
    mask = find_tissue(slide)
    grid = Grid.covering(slide.size_um, cell_um)
    cells = np.argwhere((tissue := mask.tissue_share(grid)) >= 0.1)
    scores = np.equal.outer(patterns(*grid.centres(cells).T), (0, 3, 4, 5)) * 0.96 + 0.01
    tiles = TileScores(grid, cells, tissue[tuple(cells.T)], scores, None)
    cores = tuple(find_cores(tissue_pieces(mask)))
    chances = (0.05, 0.7, 0.1, 0.05, 0.05, 0.05)
    answer = GradePrediction(1, "3+3", chances, chances, (chances,), None, 1, 1.0, 0.5)
    source = Provenance(
        slide.fingerprint, slide.mpp, False, "painted", version, "Not validated.", False, "painted", False, "cpu"
    )
    return Grading(answer, "biopsy", tiles, cores, (answer,) * len(cores), mask, (), source)


def strips(*boxes, size=(1024, 4096)):
    """An image with pink (left, top, right, bottom) boxes on glass."""
    image = glass(*size)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = PINK
    return image


def zero_inside_tile(path, index):
    """Damage that a lenient JPEG decoder passes over."""
    with tifffile.TiffFile(path) as file:
        middle = file.pages.first.dataoffsets[index] + file.pages.first.databytecounts[index] // 2
    with path.open("r+b") as file:
        file.seek(middle)
        file.write(bytes(4096))


def damage_tiles(path, tiles, level=0):
    """Overwrite the stored bytes of these (row, column) tiles."""
    with tifffile.TiffFile(path) as file:
        page = file.pages[level]
        across = -(-page.imagewidth // page.tilewidth)
        spans = [(page.dataoffsets[r * across + c], page.databytecounts[r * across + c]) for r, c in tiles]
    with path.open("r+b") as file:
        for offset, count in spans:
            file.seek(offset)
            file.write(b"\x07" * count)


def outcome_with(distribution):
    shares = tuple(map(float, distribution))
    return Outcome(Key(), "graded", prediction=GradePrediction(0, None, shares, shares, (shares,), None, 0, 1.0, 0.5))
