"""Editing an annotation on a prostatectomy, and opening a worklist of 5,000 slides."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import shapely

from benchmarks.speed.common import Bench, seconds, shown

SLIDES, EDITS = 5000, 12


def measure(bench: Bench) -> Iterator[str]:
    opening, freeze = bench.apart(_worklist, bench.real)
    yield f"a worklist of {SLIDES:,}: {shown(opening)}; longest freeze while it fills in {shown(freeze)}"
    (first, whole, freeze), edits = bench.apart(_edit, bench.made("prostatectomy"), bench.scratch)
    yield f"600 mm² in the viewer: {shown(whole)}, first tiles {shown(first)}, longest freeze {shown(freeze)}"
    yield f"an edit there, saved and measured: median {shown(statistics.median(edits))}, slowest {shown(max(edits))}"


def _worklist(slides: list[Path]) -> tuple[float, float]:
    from benchmarks.speed.window import pause
    from napari_panda.viewer.window import open_own_window

    viewer, panel = open_own_window([])
    pause(5)
    with tempfile.TemporaryDirectory() as name:
        for number in range(SLIDES):
            (path := Path(name) / f"case {number // 10}" / f"{number}.tiff").parent.mkdir(exist_ok=True)
            path.hardlink_to(_local_copy(slides[-1 - number % 20], Path(name)))
        opening = seconds(lambda: panel.open_paths([Path(name)])) + pause(0)
        assert len(panel.worklist.paths) == SLIDES
        freeze = pause(5)
        viewer.close()
    return opening, freeze


def _local_copy(slide: Path, folder: Path) -> Path:
    if not (copy := folder / f".{slide.name}").exists():
        copy.write_bytes(slide.read_bytes())
    return copy


def _edit(path: Path, scratch: Path) -> tuple[tuple[float, float, float], list[float]]:
    from benchmarks.speed.window import grade, pause, ungraded_link
    from napari_panda.viewer.window import open_own_window

    viewer, panel = open_own_window([ungraded_link(path, scratch)])
    pause(5)
    grading, session = grade(panel), panel.session

    def edit(number: int) -> None:
        outline = shapely.Point(7000 + 1500 * number, 12_000).buffer(2000, 50)
        assert session.edit(lambda review: review.add_region("4", outline, session.reviewer))

    edits = []
    for number in range(EDITS):
        edits.append(seconds(partial(edit, number)))
        pause(0.2)
    viewer.close()
    return grading, edits
