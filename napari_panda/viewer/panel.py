"""The "Prostate grading" panel: it joins the open slides, the grading process and the views."""

from collections.abc import Callable
from functools import partial
from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QPushButton, QScrollArea, QShortcut, QStackedWidget, QWidget

from napari_panda.batch.process import Devices, GradingProcess, Reply
from napari_panda.export.wording import RESEARCH_USE
from napari_panda.grading.result import Progress
from napari_panda.viewer.activity import Activity, Replies
from napari_panda.viewer.heatmap_controls import TOGGLE_KEY, HeatmapControls
from napari_panda.viewer.model_settings import ModelSettings
from napari_panda.viewer.overlays import Overlays
from napari_panda.viewer.result_view import ResultView
from napari_panda.viewer.slide_bar import SlideBar
from napari_panda.viewer.slides import OpenSlides
from napari_panda.viewer.state import SlideState
from napari_panda.viewer.style import Palette, label, set_text, stack

WIDTH = 340
REDRAW_MS = 150  # drawing after every batch would take the cores from grading


class GradingPanel(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = getattr(viewer, "__wrapped__", viewer)  # napari's proxy would hide layers' identity
        self.slides = OpenSlides(viewer, self)
        self.overlays = Overlays(viewer)
        self._build(Palette.of(viewer.theme))
        self._replies = Replies(self)
        self._process = self._replies.process
        self._redraw = QTimer(self)
        self._redraw.setSingleShot(True)
        self._connect()
        self._apply_theme()
        self._refresh()
        self._load_model()

    def _build(self, colours: Palette) -> None:
        self.slide_bar = SlideBar(self.slides)
        self.grade_button = QPushButton("Grade")
        self.grade_button.setObjectName("grade")
        self.activity = Activity()
        self._action = QStackedWidget()
        self._action.addWidget(self.grade_button)
        self._action.addWidget(self.activity)
        self._action.setFixedHeight(40)
        self.message = label("problem")
        self.result_view = ResultView(colours)
        self.heatmap_controls = HeatmapControls(colours)
        self.settings = ModelSettings()
        body = QWidget()
        stack(body, self.message, self.result_view, self.heatmap_controls, self.settings, spacing=10).addStretch()
        self.scroller = QScrollArea()
        self.scroller.setWidgetResizable(True)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setWidget(body)
        footer = label("muted", RESEARCH_USE)
        footer.setAlignment(Qt.AlignmentFlag.AlignCenter)
        stack(self, self.slide_bar, self._action, self.scroller, footer).setContentsMargins(10, 6, 10, 4)
        self.setMinimumWidth(WIDTH)

    def _connect(self) -> None:
        self.grade_button.clicked.connect(self._grade)
        self.activity.cancel_button.clicked.connect(lambda: self._cancel(self.slides.current))
        self.slides.changed.connect(self.overlays.clear)  # they are then drawn anew, above every slide
        self.slides.changed.connect(self._refresh)
        self.slides.closed.connect(self._cancel)
        self.slide_bar.complained.connect(partial(set_text, self.message))
        self.settings.complained.connect(partial(set_text, self.message))
        self.settings.changed.connect(self._load_model)
        self.heatmap_controls.chosen.connect(self._draw)
        self.heatmap_controls.restyled.connect(self._restyle)
        self._redraw.timeout.connect(self._draw)
        self._replies.arrived.connect(self._on_reply)
        QShortcut(TOGGLE_KEY, self).activated.connect(self.heatmap_controls.toggle)
        events = [
            (self._viewer.events.theme, self._apply_theme),
            (self._viewer.cursor.events.position, self._on_cursor),
        ]
        for event, slot in events:
            event.connect(slot)
        self._release = partial(_release, [self._process, self.settings.adder.process], self.slides, events)
        self.destroyed.connect(self._release)

    def closeEvent(self, event: Any) -> None:
        self._release()
        super().closeEvent(event)

    def _load_model(self) -> None:
        """While the user looks at the slide."""
        self._process.submit(None, self.settings.model.value, self.settings.device.value)

    def _grade(self) -> None:
        if self.slide_bar.apply_spacing() and (state := self.slides.current):
            state.begin(self._process.submit(state.slide, self.settings.model.value, self.settings.device.value))
            self._refresh()

    def _cancel(self, state: SlideState | None) -> None:
        if state and state.request is not None:
            self._process.cancel(state.request)
            state.stop()
            self._refresh()

    def _on_reply(self, number: int, reply: Reply) -> None:
        if isinstance(reply, Devices):
            self.settings.offer_devices(reply.names)
        elif state := next((state for state in self.slides.states.values() if state.request == number), None):
            state.receive(reply)
            if state is not self.slides.current:
                return
            if not isinstance(reply, Progress):
                self._refresh()
                return
            self.activity.show_progress(reply)
            if reply.tiles and not self._redraw.isActive():
                self._redraw.start(REDRAW_MS)

    def _refresh(self) -> None:
        state = self.slides.current
        self.grade_button.setEnabled(state is not None)
        self._action.setCurrentIndex(bool(state and state.running))
        if state and state.progress:
            self.activity.show_progress(state.progress)
        set_text(self.message, state.problem.message if state and state.problem else "")
        self.result_view.show_result(state.result if state and not state.running else None)
        self.heatmap_controls.show_tile(None)
        self._draw()

    def _draw(self) -> None:
        state, controls = self.slides.current, self.heatmap_controls
        tiles = state.tiles if state else None
        controls.offer(tiles)
        mask = state.result.mask if state and state.result and not state.running else None
        self.overlays.show(tiles, controls.heatmap, mask)
        controls.show_legend(left_out=self.overlays.left_out.layer is not None)
        self._restyle()

    def _restyle(self) -> None:
        self.overlays.style(self.heatmap_controls.shown.value, self.heatmap_controls.opacity.value / 100)

    def _on_cursor(self) -> None:
        y, x = self._viewer.cursor.position[-2:]
        self.heatmap_controls.show_tile(self.overlays.tile_at(x, y))

    def _apply_theme(self) -> None:
        colours = Palette.of(self._viewer.theme)
        self.result_view.chart.colours = self.heatmap_controls.legend.colours = colours
        self.setStyleSheet(colours.sheet)


def _release(
    processes: list[GradingProcess], slides: OpenSlides, events: list[tuple[Any, Callable[..., None]]]
) -> None:
    """Runs when the panel is closed or deleted, so it may use no Qt object."""
    for process in processes:
        process.close()
    slides.detach()
    for event, slot in events:
        event.disconnect(slot)
