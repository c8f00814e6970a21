"""The "Prostate grading" panel: it lays out the views, and joins them to the viewer and the grading process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QOpenGLWidget, QScrollArea, QShortcut, QTabWidget, QWidget

from napari_panda.export.wording import RESEARCH_USE
from napari_panda.models.zoo.catalogue import WINNER
from napari_panda.slides.finding import find_slides
from napari_panda.viewer.canvas.annotation_overlay import AnnotationOverlay
from napari_panda.viewer.canvas.camera import MAGNIFICATIONS
from napari_panda.viewer.canvas.drops import Drops
from napari_panda.viewer.canvas.overview import OverviewMap
from napari_panda.viewer.napari_private import main_window
from napari_panda.viewer.state.background import CoreGrader, Previewer
from napari_panda.viewer.state.saving import Saver
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import Palette, label, stack
from napari_panda.viewer.widgets.cores_view import CoresView
from napari_panda.viewer.widgets.export_menu import ExportButton
from napari_panda.viewer.widgets.grade_control import GradeControl
from napari_panda.viewer.widgets.heatmap_controls import TOGGLE_KEY, HeatmapControls
from napari_panda.viewer.widgets.marks_view import MarksView
from napari_panda.viewer.widgets.messages import Messages
from napari_panda.viewer.widgets.model_settings import ModelSettings
from napari_panda.viewer.widgets.result_view import ResultView
from napari_panda.viewer.widgets.reviewer_settings import ReviewerSettings
from napari_panda.viewer.widgets.slide_bar import SlideBar
from napari_panda.viewer.widgets.spots_view import SpotsView
from napari_panda.viewer.widgets.verdict_bar import VerdictBar
from napari_panda.viewer.widgets.version_chooser import VersionChooser
from napari_panda.viewer.widgets.winner_offer import WinnerOffer
from napari_panda.viewer.worklist.grader import WorklistGrader
from napari_panda.viewer.worklist.model import WorklistModel
from napari_panda.viewer.worklist.view import WorklistView
from napari_panda.workers.messages import ListDevices, Reply, Returned

WIDTH = 350
CASE_TABLES = ("cases.csv", "cases.xlsx")


class GradingPanel(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = getattr(viewer, "__wrapped__", viewer)  # napari's proxy would hide layers' identity
        self._window = main_window(viewer)
        self._canvas = self._window.findChild(QOpenGLWidget)
        self.session = Session(viewer, self)
        self.saver = Saver(self.session)
        self.worklist = WorklistModel(self.session, self)
        CoreGrader(self.session)
        self._dock: Any = None
        self._build(Palette.of(viewer.theme))
        self._lay_out()
        self._connect()
        self._bind_keys()
        self._apply_theme()
        self.session.announce()
        self.session.jobs.start(ListDevices(), self._offer_devices)
        self._load_model()
        Previewer(self.session).look()

    def open_paths(self, paths: list[Path]) -> None:
        """Slides and folders join the worklist, and the first one that opens is shown."""
        folders, slides = list(filter(Path.is_dir, paths)), find_slides(paths)
        self.worklist.gather_results(folders)
        self.worklist.add(slides)
        self.slide_bar.open_first(sorted(slides, key=lambda path: self.worklist.index_of(path).row()))
        for folder in folders:
            if table := next((path for name in CASE_TABLES if (path := folder / name).is_file()), None):
                self.worklist_view.use_case_table(table, find_slides([folder]))

    def _build(self, colours: Palette) -> None:
        session = self.session
        self.slide_bar = SlideBar(session)
        self.settings = ModelSettings()
        self.reviewer_settings = ReviewerSettings(session)
        self.grade_control = GradeControl(session)
        self.messages = Messages(session, self.saver)
        self.version_chooser = VersionChooser(session)
        self.winner_offer = WinnerOffer(session)
        self.result_view = ResultView(session, colours)
        self.heatmap_controls = HeatmapControls(session, self._viewer, colours)
        self.cores_view = CoresView(session, colours)
        self.spots_view = SpotsView(session)
        self.marks_view = MarksView(session)
        self.export_button = ExportButton(session, self.worklist)
        self.verdict_bar = VerdictBar(session, self.export_button)
        self.worklist_view = WorklistView(session, self.worklist, WorklistGrader(session, self.worklist))
        self.worklist_view.setParent(self)
        self.worklist_view.hide()
        self.annotations, self.overview = AnnotationOverlay(session, self._canvas), OverviewMap(session, self._canvas)

    def _fetch_winner(self) -> None:
        self.tabs.setCurrentIndex(self.tabs.count() - 1)  # where its progress shows
        self.settings.adder.start(WINNER)

    def _check_spots(self) -> None:
        self.tabs.setCurrentIndex(2)
        self.spots_view.step(1)

    def _lay_out(self) -> None:
        pages: dict[str, tuple[QWidget, ...]] = {
            "Result": (self.winner_offer, self.result_view, self.heatmap_controls),
            "Cores": (self.cores_view,),
            "Spots": (self.spots_view,),
            "Mark": (self.marks_view,),
            "Setup": (self.reviewer_settings, self.settings),
        }
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        for title, parts in pages.items():
            page, scroller = QWidget(), QScrollArea()
            layout = stack(page, *parts, spacing=8)
            layout.setContentsMargins(0, 6, 2, 0)
            if len(parts) > 1:
                layout.addStretch()
            scroller.setWidgetResizable(True)
            scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            scroller.setWidget(page)
            self.tabs.addTab(scroller, title)
        footer = label("muted", RESEARCH_USE)
        footer.setAlignment(Qt.AlignmentFlag.AlignCenter)
        top = self.slide_bar, self.grade_control, self.version_chooser, self.messages
        layout = stack(self, *top, self.tabs, self.verdict_bar, footer)
        layout.setContentsMargins(10, 4, 10, 2)
        self.setMinimumWidth(WIDTH)

    def _connect(self) -> None:
        self.slide_bar.chosen.connect(self.open_paths)
        self.grade_control.about_to_grade = self.slide_bar.apply_spacing
        self.settings.complained.connect(self.session.complained)
        self.settings.changed.connect(self._load_model)
        self.session.roi_drawn.connect(lambda: self.tabs.setCurrentIndex(0))
        self.result_view.check_button.clicked.connect(self._check_spots)
        self.winner_offer.accepted.connect(self._fetch_winner)
        self.tabs.currentChanged.connect(self._on_tab)
        self.worklist.modelReset.connect(self._offer_worklist)
        self._window.installEventFilter(self)
        Drops(self._window, self).dropped.connect(self.open_paths)
        camera = self._viewer.scene.camera.events
        events = [(self._viewer.events.theme, self._apply_theme), (camera.center, self._on_move)]
        events += [
            (camera.zoom, self._on_move),
            (self._viewer.cursor.events.position, self.heatmap_controls.read_cursor),
        ]
        events += [(self._viewer.layers.selection.events.active, self._share_keys)]
        events += [(self._viewer.layers.events.removing, self._before_removal), (self._viewer.events.help, self._hush)]
        for event, slot in events:
            event.connect(slot)
        endings = [self.session.jobs.process.close, self.settings.adder.jobs.process.close, self.session.slides.detach]
        pools = *self.worklist.readers, self.saver.thread_pool
        endings += [partial(pool.shutdown, cancel_futures=True) for pool in pools]
        endings += [partial(event.disconnect, slot) for event, slot in events]
        # These may run after the panel's deletion, so they use no Qt object of the panel's.
        self._release = partial(_call_all, endings)
        for slot in (self._release, self.annotations.deleteLater, self.overview.deleteLater):
            self.destroyed.connect(slot)

    def _bind_keys(self) -> None:
        keys: dict[str, Callable[[], None]] = {
            TOGGLE_KEY: self.heatmap_controls.toggle,
            "N": partial(self.spots_view.step, 1),
            "Shift+N": partial(self.spots_view.step, -1),
            "Space": partial(self.worklist_view.step, 1),
            "Shift+Space": partial(self.worklist_view.step, -1),
            "R": partial(self.marks_view.toggle, "ruler"),
            "Esc": partial(self.session.set_tool, None),
            "Ctrl+Z": self.marks_view.undo,
            "Ctrl+Shift+Z": self.marks_view.redo,
            "0": self.session.slides.fit,
        }
        keys |= {str(key): partial(self.session.camera.magnify, times) for key, times in enumerate(MAGNIFICATIONS, 1)}
        self._shortcuts = [QShortcut(key, self) for key in keys]
        for shortcut, action in zip(self._shortcuts, keys.values(), strict=True):
            shortcut.activated.connect(action)

    def _share_keys(self) -> None:
        """While the user works on a layer of their own, napari keeps its keys."""
        active = self._viewer.layers.selection.active
        for shortcut in self._shortcuts:
            shortcut.setEnabled(active is None or isinstance(active, napari.layers.Image))

    def _hush(self) -> None:
        """napari's hints name its own keys, which are ours for now."""
        if self._shortcuts[0].isEnabled():
            self._viewer.help = ""

    def _before_removal(self) -> None:
        """napari frees a layer's buffers in whichever OpenGL context is current. In the wrong one, drawing crashes."""
        self._canvas.makeCurrent()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.WindowActivate:
            self.session.take_in_other_windows()
        elif event and event.type() in (QEvent.Type.WindowDeactivate, QEvent.Type.Close):
            self.verdict_bar.save_comment()
        return False

    def changeEvent(self, event: QEvent | None) -> None:
        """napari closes a dock by letting go of its widget, which would otherwise live on unseen."""
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.verdict_bar.save_comment()
            self.heatmap_controls.remove_layers()
            self._release()
            self.deleteLater()
        super().changeEvent(event)

    def _load_model(self) -> None:
        self.session.set_model(self.settings.model.value, self.settings.device.value)

    def _offer_devices(self, reply: Reply) -> None:
        if isinstance(reply, Returned):
            self.settings.offer_devices(reply.value)

    def _on_tab(self) -> None:
        self.annotations.outline_cores = self.tabs.tabText(self.tabs.currentIndex()) == "Cores"
        self.annotations.refresh()
        self.session.set_tool(None)

    def _on_move(self) -> None:
        self.annotations.update()
        self.overview.follow()

    def _offer_worklist(self) -> None:
        if len(self.worklist.paths) > 1 and self._dock is None:
            self._dock = self._viewer.window.add_dock_widget(self.worklist_view, name="Worklist", area="left")
            self.worklist_view.show()
            QTimer.singleShot(0, self.session.slides.fit)  # once the canvas has made room
            self.destroyed.connect(self.worklist_view.deleteLater)
            self.destroyed.connect(self._dock.hide)

    def _apply_theme(self) -> None:
        colours = Palette.of(self._viewer.theme)
        self.result_view.chart.colours = self.cores_view.chart.colours = self.heatmap_controls.legend.colours = colours
        for widget in (self, self.worklist_view):
            widget.setStyleSheet(colours.sheet)


def _call_all(actions: list[Callable[[], None]]) -> None:
    for action in actions:
        action()
