"""The tile cache. An entry is named after all that went into it, so a changed input gets a new one."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_panda.models.distributions import PATTERNS
from napari_panda.slides.source import Rgb
from napari_panda.workers.pool import spread
from training.cluster import Cluster
from training.data.cutting import cut
from training.data.masks import allowed_patterns
from training.data.sources import LabelledSlide, Source, TileSet
from training.recipe import Recipe
from training.tables import Problem

UNCERTAIN = -1
RECENT_TILE_BYTES = 256 * 2**20  # kept decoded in each process
CUTTER_VERSION = 3  # raise it when the tiler or the tissue mask changes


@dataclass(frozen=True)
class TileIndex:
    grid: NDArray[np.intp]  # which of the recipe's shifts; the first one's tiles come first
    tissue: NDArray[np.float32]
    allowed: NDArray[np.bool_]  # (tiles, 4)

    @property
    def classes(self) -> NDArray[np.intp]:
        """The position in PATTERNS of each tile that has one certain class, else UNCERTAIN."""
        return np.where(self.allowed.sum(axis=1) == 1, self.allowed.argmax(axis=1), UNCERTAIN)


@dataclass(frozen=True)
class Entry:
    source: Source
    path: Path

    def index(self) -> TileIndex:
        return _index(self)

    def tiles(self, positions: NDArray[np.intp]) -> Rgb:
        array = _tiles(self.path)
        if len(positions) == 1:
            return _tile_reader(array.nbytes // array.shape[0])(self.path, int(positions[0]))[None].copy()
        return np.asarray(array.oindex[positions])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def fill_cache(
    folder: Path, sources: Sequence[Source], recipe: Recipe, cluster: Cluster
) -> tuple[list[Entry], list[Problem]]:
    """Cut whatever is not yet there. Sources that yield no tiles become problems."""
    settings = recipe.tiling, recipe.shifts, recipe.coarsest_mpp
    entries = [Entry(source, folder.absolute() / f"{_key(source, settings)}.zarr") for source in sources]
    missing = cluster.share(list({entry.path: entry for entry in entries if not entry.path.exists()}.values()))
    cutter = partial(cut, tiling=recipe.tiling, shifts=recipe.shifts, coarsest_mpp=recipe.coarsest_mpp)
    jobs = [(entry.source, entry.path) for entry in missing]
    with closing(spread(cutter, jobs, min(cluster.cpus, len(jobs) // 8) or 1, cluster.scheduler)) as done:
        outcomes = list(cluster.track(done, "Cutting tiles", len(jobs)))
    failed = dict(cluster.gather([(path, failure.message.rstrip(".")) for (_, path), failure in outcomes if failure]))
    problems = []
    for entry in entries:
        faults = [(failed[entry.path], "left out")] if entry.path in failed else _faults(entry.path)
        where = entry.source.path.name if isinstance(entry.source, LabelledSlide) else entry.source.lab
        problems += [Problem(where, entry.source.name, cause, action) for cause, action in faults]
    return [entry for entry in entries if entry.path not in failed], problems


def _key(source: Source, settings: object) -> str:
    files = source.paths if isinstance(source, TileSet) else filter(None, [source.path, source.mask])
    outline = source.region if isinstance(source, TileSet) else source.excluded
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return digest(CUTTER_VERSION, settings, source.mpp, stamps, source.fingerprint, *filter(None, [outline]))


def _faults(path: Path) -> list[tuple[str, str]]:
    return zarr.open_group(path, mode="r").attrs["faults"]  # type: ignore[return-value]


@lru_cache(maxsize=16384)
def _index(entry: Entry) -> TileIndex:
    rows = np.asarray(zarr.open_array(entry.path / "index", mode="r"))
    if isinstance(entry.source, TileSet):
        allowed = np.tile(np.equal(PATTERNS, entry.source.pattern), (len(rows), 1))
    else:
        allowed = allowed_patterns(entry.source.label, rows[:, 1], rows[:, 2:])
    return TileIndex(rows[:, 0].astype(np.intp), rows[:, 1].copy(), allowed)


@lru_cache(maxsize=16384)
def _tiles(path: Path) -> zarr.Array:
    return zarr.open_array(path / "tiles", mode="r")


@cache
def _tile_reader(tile_bytes: int) -> Callable[[Path, int], Rgb]:
    return lru_cache(RECENT_TILE_BYTES // tile_bytes)(lambda path, position: np.asarray(_tiles(path)[position]))
