"""Panning a 1920 × 1080 view at full resolution over tissue, against napari-wsi."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import napari_panda as panda
from benchmarks.speed.common import Bench, seconds, versus
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.grid import Grid

HEIGHT, WIDTH, STEPS = 1080, 1920, 24


def measure(bench: Bench) -> Iterator[str]:
    real = next(path for path in bench.real if (panda.open_slide(path).mpp or 1) < 0.6)
    for path in (real, bench.made("prostatectomy")):
        for title, stride in (("a quarter of the view", WIDTH // 4), ("a whole view", WIDTH)):
            corners = _route(path, stride)
            for work, drawn in (("pixels", False), ("pixels and drawing", True)):
                ours, theirs = (bench.apart(_pan, path, corners, peer, drawn) for peer in (False, True))
                yield versus(f"{path.stem[:8]}, {title}, {work}", ours, "napari-wsi", theirs)


def _route(path: Path, stride: int) -> list[tuple[int, int]]:
    """From left to right, along the tissue."""
    with panda.open_slide(path) as slide:
        grid = Grid.covering(slide.size_um, stride * slide.known_mpp)
        share, size = find_tissue(slide).tissue_share(grid), slide.levels[0]
    centres = [((share[:, n].argmax() + 0.5) * stride, (n + 0.5) * stride) for n in np.flatnonzero(share.max(0) > 0.1)]
    corners = np.clip(np.subtract(centres, (HEIGHT / 2, WIDTH / 2)), 0, (size.height - HEIGHT, size.width - WIDTH))
    return [(int(top), int(left)) for top, left in corners[:STEPS]]


def _pan(path: Path, corners: list[tuple[int, int]], peer: bool, drawn: bool) -> float:
    import napari

    if peer:
        from napari_wsi.reader import wsi_reader_openslide as get_reader
    else:
        from napari_panda.viewer.reader import get_reader  # type: ignore[no-redef]
    viewer = napari.Viewer()
    viewer.window.resize(WIDTH, HEIGHT)
    data, settings, _ = get_reader(str(path))(str(path))[0]
    layer = viewer.add_image(data, **settings)
    viewer.scene.camera.zoom = 1 / layer.scale[-1]

    def step(top: int, left: int) -> None:
        if drawn:
            viewer.scene.camera.center = layer.data_to_world((top + HEIGHT / 2, left + WIDTH / 2))
            viewer.window._qt_viewer.canvas.native.repaint()
        else:
            with layer.dask_optimized_slicing():
                np.asarray(layer.data[0][top : top + HEIGHT, left : left + WIDTH])

    from benchmarks.speed.window import pause

    pause(0.5)
    times = [seconds(partial(step, *corner)) for corner in corners]
    assert not drawn or layer.data_level == 0
    viewer.close()
    return statistics.mean(times[1:])
