"""From the command to a slide on screen, against napari alone."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.speed.common import Bench, shown

BARE = "import napari; viewer = napari.Viewer(); viewer.window._qt_window.showMaximized()"
ONE_IMAGE = BARE + "; import numpy; viewer.add_image(numpy.zeros((512, 512, 3), 'uint8'))"
OURS = "import napari, napari_panda.cli.main as cli; napari.run = lambda: None; cli.view([Path(sys.argv[1])])"
DRAWN = (
    "from qtpy.QtWidgets import QApplication as Q; Q.processEvents(); napari.current_viewer().screenshot(flash=False)"
)
SCRIPT = "import os, sys; from pathlib import Path; {}; {}; print('drawn', flush=True); os._exit(0)"


def measure(bench: Bench) -> Iterator[str]:
    for path in (bench.real[0], bench.made("huge")):
        rounds = [[bench.apart(_launch, start, str(path)) for start in (OURS, BARE, ONE_IMAGE)] for _ in range(3)]
        ours, *others = map(statistics.median, zip(*rounds, strict=True))
        for peer, theirs in zip(("an empty napari", "napari with one small image"), others, strict=True):
            yield f"{path.stem[:8]}: {shown(ours)}; {peer}: {shown(theirs)}; {ours / theirs:.2f}× its time"


def _launch(start: str, path: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", SCRIPT.format(start, DRAWN), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and b"drawn\n" in iter(process.stdout.readline, b"")
        return time.perf_counter() - started
