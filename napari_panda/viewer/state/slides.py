"""The slides open in a viewer. They all start at the same corner, so one is shown at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Verdict
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.viewer.canvas.camera import Camera
from napari_panda.viewer.canvas.external_layers import is_external
from napari_panda.viewer.reader import SLIDE_KEY, placement, show_scale_bar, slide_layer
from napari_panda.viewer.state.slide_state import SlideState


class OpenSlides(QObject):
    changed = Signal()
    closed = Signal(object)  # a SlideState
    graded = Signal(object)  # likewise, whether or not it is on show

    def __init__(self, viewer: napari.Viewer, parent: QObject, chosen_model: Callable[[], str | None]) -> None:
        super().__init__(parent)
        self._viewer, self._chosen_model = viewer, chosen_model
        self.states: dict[Image, SlideState] = {}
        self.layer: Image | None = None
        self.external: Image | None = None  # another reader's layer, which Grade applies to
        self._passing: Image | None = None  # opened from the worklist, and closed again on moving on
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

    def adopt(self, external: Image, slide: Slide) -> None:
        """Show the slide in place of the layer that it was made from, whose own position may be any."""
        data, settings, _ = slide_layer(slide)
        external.visible = False
        self.show(self._viewer.add_image(data, **settings | {"name": f"{external.name} (slide)"}))

    def go_to(self, path: Path) -> None:
        previous = self._passing
        layer = next((layer for layer, state in self.states.items() if state.slide.path == path), None)
        if layer is None:
            data, settings, _ = slide_layer(open_slide(path))
            self._passing = layer = self._viewer.add_image(data, **settings)
        state = self.states.get(previous)
        if state and previous is not layer and not state.running and not state.present.is_unsaved:
            self._viewer.layers.remove(previous)
        self.show(layer)

    def close_current(self) -> None:
        self._viewer.layers.remove(self.layer)
        self._catch_up()

    def show(self, layer: Image) -> None:
        self._viewer.layers.selection.active = layer
        self._catch_up()

    def set_spacing(self, mpp: float | None) -> None:
        """A run at the old spacing is dropped."""
        assert self.current
        self.closed.emit(self.current)
        try:
            self.current.signed = None
            self.current.present.set_spacing(mpp)
        finally:
            self.place()

    def show_version(self, version: Outcome | Verdict | None) -> None:
        """Another of the slide's results, or the slide as a verdict was signed on it. None is the present."""
        if (state := self.current) and (version or state.signed or state.present.results.picked):
            self.closed.emit(state)
            state.present.pick(version if isinstance(version, Outcome) else None)
            state.signed = state.present.as_signed(version) if isinstance(version, Verdict) else None
            self.place()

    def place(self, fit: bool = False) -> None:
        """Scale the layer on show by its spacing, which its review may have changed."""
        if self.current and self.layer is not None:
            placed = placement(self.current.slide.mpp or 1.0)
            fit |= tuple(self.layer.scale) != placed["scale"]
            for name, value in placed.items() if fit else ():
                setattr(self.layer, name, value)
            show_scale_bar(self._viewer, self.current.slide)
        if fit:
            self.fit()
        self.changed.emit()

    def fit(self) -> None:
        if self.layer is not None:
            (top, left), (bottom, right) = self.layer.extent.world
            Camera(self._viewer).fit(left, top, right, bottom)

    def detach(self) -> None:
        for event, slot in self._connections:
            event.disconnect(slot)

    def _on_change(self) -> None:
        self._settle.start()

    def _catch_up(self) -> None:
        layers = [layer for layer in self._viewer.layers if SLIDE_KEY in layer.metadata]
        added = [layer for layer in layers if layer not in self.states]
        gone = [self.states.pop(layer) for layer in list(self.states) if layer not in layers]
        self.states |= {
            layer: SlideState(SlideReview.stored(layer.metadata[SLIDE_KEY], self._chosen_model)) for layer in added
        }
        self._passing = self._passing if self._passing in self.states else None
        for state in gone:
            state.slide.forget_pixels()
            self.closed.emit(state)
        candidates: list[Layer | None] = [self._viewer.layers.selection.active, *added[::-1], self.layer, *layers[::-1]]
        wanted = next((layer for layer in candidates if layer in self.states), None)
        others = [self._viewer.layers.selection.active, *(self._viewer.layers[::-1] if wanted is None else [])]
        before, self.external = (
            self.external,
            next((layer for layer in others if is_external(layer) and layer.visible), None),
        )
        if wanted is not self.layer:
            self.layer = wanted
            self._present()
        elif added or gone or before is not self.external:
            self.changed.emit()

    def _present(self) -> None:
        for layer in self.states:
            layer.visible = layer is self.layer
        self.place(fit=True)
