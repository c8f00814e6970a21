"""What the rows share: slides of every size, fresh processes, and the way a comparison is printed."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
SIZES = {  # in tiles of 512 px at 0.5 µm/px: the canvas, and the boxes of tissue (left, top, right, bottom)
    "biopsy": ((64, 16), [(4, 6, 55, 9)]),
    "prostatectomy": ((128, 112), [(16, 8, 112, 104)]),
    "huge": ((391, 196), [(8, 8, 59, 11), (330, 180, 381, 183)]),
}


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch = data, scratch
        scratch.mkdir(parents=True, exist_ok=True)
        os.environ["NAPARI_PANDA_CACHE"] = str(scratch / "cache")

    @cached_property
    def real(self) -> list[Path]:
        """Largest file first."""
        return sorted((self.data / "train_images").glob("*.tiff"), key=lambda path: -path.stat().st_size)

    def made(self, name: str) -> Path:
        """A slide of one of SIZES, paved with real tissue."""
        from benchmarks.speed.paving import pave

        if not (path := self.scratch / f"{name}.tiff").exists():
            pave(path, *SIZES[name], self.real[0])
        return path

    def apart(self, function: Callable[..., T], *arguments: Any) -> T:
        """In a fresh process with an empty data folder, so that no side inherits the other's tuning or caches."""
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1, get_context("spawn")) as process:
            os.environ["NAPARI_PANDA_HOME"] = os.environ["XDG_CONFIG_HOME"] = home
            return process.submit(function, *arguments).result()


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def shown(time_s: float) -> str:
    return f"{time_s:.3g} s" if time_s >= 1 else f"{1000 * time_s:.3g} ms"


def versus(work: str, ours: float, peer: str, theirs: float) -> str:
    return f"{work}: {shown(ours)}; {peer}: {shown(theirs)}; {theirs / ours:.2f}× as fast"
