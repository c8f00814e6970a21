"""Moving about the slide, in µm."""

import napari
import numpy as np
from qtpy.QtGui import QTransform

MAGNIFICATIONS = (2, 5, 10, 20, 40)
UM_PER_PIXEL_AT_1X = 10.0  # so 40× shows 0.25 µm a screen pixel, as scanners count it


class Camera:
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer

    @property
    def magnification(self) -> float:
        return self._viewer.scene.camera.zoom * UM_PER_PIXEL_AT_1X

    def magnify(self, magnification: float) -> None:
        self._viewer.scene.camera.zoom = magnification / UM_PER_PIXEL_AT_1X

    def centre(self, x: float, y: float) -> None:
        self._viewer.scene.camera.center = (0, y, x)

    def shift(self, right: float, down: float) -> None:
        y, x = self._viewer.scene.camera.center[-2:]
        self.centre(x + right, y + down)

    def fit(self, left: float, top: float, right: float, bottom: float) -> None:
        height, width = self._viewer.canvas.size
        self.centre((left + right) / 2, (top + bottom) / 2)
        self._viewer.scene.camera.zoom = 0.95 * min(height / max(bottom - top, 1), width / max(right - left, 1))

    def to_screen(self, width: int, height: int) -> QTransform | None:
        """From the slide's (x, y) to a canvas of this size. None where napari shows something other than one plane."""
        viewer, camera = self._viewer, self._viewer.scene.camera
        if viewer.dims.ndisplay != 2 or viewer.canvas.grid.enabled or np.diff(viewer.dims.displayed)[0] < 0:
            return None
        down, right = (1 if str(way) in ("down", "right") else -1 for way in camera.orientation2d)
        transform = QTransform().translate(width / 2, height / 2).scale(right * camera.zoom, down * camera.zoom)
        return transform.translate(-camera.center[-1], -camera.center[-2])
