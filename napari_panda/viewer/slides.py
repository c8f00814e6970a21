"""The slides open in a viewer. They all start at the same corner, so one is shown at a time."""

from collections.abc import Callable
from typing import Any

import napari
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_panda.slides.slide import open_slide
from napari_panda.viewer.reader import SLIDE_KEY, placement, show_scale_bar, slide_layer
from napari_panda.viewer.state import SlideState


class OpenSlides(QObject):
    changed = Signal()
    closed = Signal(object)  # a SlideState

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.states: dict[Image, SlideState] = {}
        self.layer: Image | None = None
        # napari is still changing its list when it reports a change, so ours wait until it has finished.
        self._settle = QTimer(self)
        self._settle.setSingleShot(True)
        self._settle.timeout.connect(self._catch_up)
        layers = viewer.layers
        self._connections: list[tuple[Any, Callable[..., None]]] = [
            (layers.events.inserted, self._on_change),
            (layers.events.removed, self._on_change),
            (layers.selection.events.active, self._on_change),
        ]
        for event, slot in self._connections:
            event.connect(slot)
        self._catch_up()

    @property
    def current(self) -> SlideState | None:
        return self.states.get(self.layer)

    def open(self, path: str, mpp: float | None = None) -> None:
        data, settings, _ = slide_layer(open_slide(path, mpp))
        self._viewer.add_image(data, **settings)
        self._catch_up()

    def close_current(self) -> None:
        self._viewer.layers.remove(self.layer)
        self._catch_up()

    def show(self, layer: Image) -> None:
        self._viewer.layers.selection.active = layer
        self._catch_up()

    def set_spacing(self, mpp: float | None) -> None:
        """Reopen the slide on show at another spacing. What was graded at the old one is dropped."""
        layer, old = self.layer, self.current
        assert layer is not None and old is not None
        slide = open_slide(old.slide.path, mpp)
        layer.metadata[SLIDE_KEY] = slide
        self.states[layer] = SlideState(slide)
        self.closed.emit(old)
        for name, value in placement(slide.mpp or 1.0).items():
            setattr(layer, name, value)
        self._present()

    def detach(self) -> None:
        for event, slot in self._connections:
            event.disconnect(slot)

    def _on_change(self) -> None:
        self._settle.start()

    def _catch_up(self) -> None:
        layers = [layer for layer in self._viewer.layers if SLIDE_KEY in layer.metadata]
        added = [layer for layer in layers if layer not in self.states]
        gone = [self.states.pop(layer) for layer in list(self.states) if layer not in layers]
        self.states |= {layer: SlideState(layer.metadata[SLIDE_KEY]) for layer in added}
        for state in gone:
            self.closed.emit(state)
        candidates: list[Layer | None] = [self._viewer.layers.selection.active, *added[::-1], self.layer, *layers[::-1]]
        wanted = next((layer for layer in candidates if layer in self.states), None)
        if wanted is not self.layer:
            self.layer = wanted
            self._present()
        elif added or gone:
            self.changed.emit()

    def _present(self) -> None:
        for layer in self.states:
            layer.visible = layer is self.layer
        self.changed.emit()
        if self.layer is not None and self.current:
            show_scale_bar(self._viewer, self.current.slide)
            (top, left), (bottom, right) = self.layer.extent.world
            height, width = self._viewer.canvas.size
            camera = self._viewer.scene.camera
            camera.center = (0, (top + bottom) / 2, (left + right) / 2)
            camera.zoom = 0.95 * min(height / max(bottom - top, 1), width / max(right - left, 1))
