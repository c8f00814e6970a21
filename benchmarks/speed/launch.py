"""From the command to a slide on screen, against an empty napari."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.speed.common import Bench, shown

BARE = "import napari; viewer = napari.Viewer(); viewer.window._qt_window.showMaximized()"
OURS = "import napari, napari_panda.cli.main as cli; napari.run = lambda: None; cli.view([Path(sys.argv[1])])"
DRAWN = (
    "from qtpy.QtWidgets import QApplication as Q; Q.processEvents(); napari.current_viewer().screenshot(flash=False)"
)
SCRIPT = "import os, sys; from pathlib import Path; {}; {}; print('drawn', flush=True); os._exit(0)"


def measure(bench: Bench) -> Iterator[str]:
    for path in (bench.real[0], bench.made("huge")):
        pairs = [[bench.apart(_launch, start, str(path)) for start in (OURS, BARE)] for _ in range(4)][1:]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        yield f"{path.stem[:8]}: {shown(ours)}; an empty napari: {shown(bare)}; {ours / bare:.2f}× its time"


def _launch(start: str, path: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", SCRIPT.format(start, DRAWN), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and b"drawn\n" in iter(process.stdout.readline, b"")
        return time.perf_counter() - started
