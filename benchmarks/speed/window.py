"""Driving the real window."""

import shutil
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from qtpy.QtCore import QEventLoop, QTimer

from napari_panda.review.review_store import BESIDE
from napari_panda.viewer.panel import GradingPanel


def wait_until(condition: Callable[[], object]) -> float:
    """Runs the window meanwhile. Returns the longest time for which it did not answer."""
    loop, timer, beats = QEventLoop(), QTimer(), [time.perf_counter()]

    def beat() -> None:
        beats.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.timeout.connect(beat)
    timer.start(5)
    loop.exec()
    timer.stop()
    return max(later - earlier for earlier, later in pairwise(beats))


def pause(duration_s: float) -> float:
    end = time.perf_counter() + duration_s
    return wait_until(lambda: time.perf_counter() > end)


def grade(panel: GradingPanel) -> tuple[float, float, float]:
    """From the click: the time to the first tiles and to the result, and the longest freeze."""
    started, state = time.perf_counter(), panel.session.state
    assert state
    QTimer.singleShot(0, panel.grade_control.button.click)
    freezes = [wait_until(lambda: state.running)]
    freezes.append(wait_until(lambda: not state.running or panel.heatmap_controls.isVisible()))
    first = time.perf_counter() - started
    freezes.append(wait_until(lambda: not state.running))
    whole = time.perf_counter() - started
    assert state.review.result, state.problem
    return first, whole, max(*freezes, pause(0.2))


def ungraded_link(slide: Path, scratch: Path) -> Path:
    """Results are kept beside a slide, and none may be found or left beside the real one."""
    shutil.rmtree(scratch / BESIDE, ignore_errors=True)
    if not (link := scratch / slide.name).exists():
        link.symlink_to(slide)
    return link
