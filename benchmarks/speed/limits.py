"""Memory on the largest slides, and what 200 slides leave behind in the viewer."""

import gc
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

import napari_panda as panda
from benchmarks.speed.common import Bench, seconds, shown

SLIDES, SETTLED = 200, 40


def measure(bench: Bench) -> Iterator[str]:
    for name in ("biopsy", "huge", "prostatectomy"):
        yield bench.apart(_heatmap, bench.made(name))
    yield from bench.apart(_open_grade_close, bench.real[-20:])


def _heatmap(path: Path) -> str:
    import resource

    from napari_panda.export.heatmaps import HEATMAPS
    from napari_panda.results.outcome import Outcome
    from napari_panda.results.serialiser import pack

    model, slide, results = panda.load_model(), panda.open_slide(path), []
    before = psutil.Process().memory_info().rss
    taken = seconds(lambda: results.append(panda.grade(slide, model)))
    HEATMAPS[0].paint(results[0].tiles, results[0].mask)
    pack(Outcome.of(results[0]))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return f"{slide}, {results[0].measurement.tissue_mm2:.0f} mm²: {shown(taken)}, {peak / 1e9:.2f} GB beyond the model"


def _open_grade_close(slides: list[Path]) -> list[str]:
    from benchmarks.speed.window import wait_until
    from napari_panda.viewer.window import open_own_window

    viewer, panel = open_own_window([])
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, SLIDES + 1):
            panel.open_paths([Path(shutil.copyfile(slides[number % len(slides)], Path(folder) / f"{number}.tiff"))])
            panel.grade_control.button.click()
            wait_until(panel.grade_control.button.isVisible)
            assert panel.session.review and panel.session.review.result
            panel.slide_bar.close_button.click()
            if number % SETTLED == 0:
                gc.collect()
                both = [psutil.Process(), *psutil.Process().children()]
                uses = (f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} files" for process in both)
                lines.append(f"after {number} slides, the window and its worker: {'; '.join(uses)}")
        viewer.close()
    return lines
