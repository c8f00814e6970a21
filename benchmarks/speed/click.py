"""From a click on Grade to the result, with the bundled model, in the viewer and in the library."""

from collections.abc import Iterator
from pathlib import Path

import napari_panda as panda
from benchmarks.speed.common import Bench, seconds, shown


def measure(bench: Bench) -> Iterator[str]:
    for path in (bench.made("biopsy"), bench.real[0], bench.real[-1]):
        area, library = bench.apart(_in_library, path)
        loading, first, whole, freeze = bench.apart(_in_viewer, path, bench.scratch)
        yield (
            f"{path.stem[:8]}, {area:.1f} mm²: library {shown(library)}; viewer {shown(whole)}, first tiles "
            f"{shown(first)}; longest freeze {shown(freeze)} grading, {shown(loading)} loading the model"
        )


def _in_library(path: Path) -> tuple[float, float]:
    model, areas = panda.load_model(), []

    def grade() -> None:
        with panda.open_slide(path) as slide:
            areas.append(panda.grade(slide, model).measurement.tissue_mm2)

    taken = seconds(grade, 3)
    return areas[0], taken


def _in_viewer(path: Path, scratch: Path) -> tuple[float, ...]:
    from benchmarks.speed.window import grade, pause, ungraded_link
    from napari_panda.viewer.window import open_own_window

    viewer, panel = open_own_window([ungraded_link(path, scratch)])
    pause(0.7)
    times = pause(7), *grade(panel)
    viewer.close()
    return times
