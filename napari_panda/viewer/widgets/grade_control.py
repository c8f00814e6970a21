"""The Grade button, and the progress that takes its place."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QStackedWidget

from napari_panda.grading.result import Progress
from napari_panda.results.outcome import Outcome
from napari_panda.slides.slide import Slide
from napari_panda.viewer.canvas.external_layers import as_slide
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.widgets.activity import Activity


class GradeControl(QStackedWidget):
    _adopted = Signal(object, object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.about_to_grade: Callable[[], bool] = lambda: True
        self.button = QPushButton("Grade")
        self.button.setObjectName("grade")
        self.button.clicked.connect(self._grade)
        self.activity = Activity()
        self.activity.cancel_button.clicked.connect(self._on_cancel)
        self._adopting: Image | None = None
        self._adopted.connect(self._on_adopted)
        self.addWidget(self.button)
        self.addWidget(self.activity)
        self.setFixedHeight(36)
        session.on(self._refresh, session.result_changed, session.progressed)

    def _grade(self) -> None:
        if (layer := self._session.slides.external) is not None:
            self._adopt(layer)
        elif self.about_to_grade():
            self._session.grade()

    def _adopt(self, layer: Image) -> None:
        def copy() -> None:
            try:
                outcome: Slide | Outcome = as_slide(layer, Path(scratch))
            except Exception as error:  # a layer's data can be anyone's array
                outcome = Outcome.because(error)
            with suppress(RuntimeError):  # the panel may be gone by now
                self._adopted.emit(layer, outcome)

        scratch = tempfile.mkdtemp(prefix="napari-panda-")
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self._adopting = layer
        self._refresh()
        threading.Thread(target=copy, daemon=True).start()

    def _on_adopted(self, layer: Image, outcome: Slide | Outcome) -> None:
        wanted, self._adopting = layer is self._adopting is self._session.slides.external, None
        self._refresh()
        if wanted and isinstance(outcome, Outcome):
            self._session.complained.emit(outcome.message)
        elif wanted and isinstance(outcome, Slide):
            self._session.slides.adopt(layer, outcome)
            self._grade()

    def _on_cancel(self) -> None:
        self._adopting = None
        self._session.cancel(self._session.state)
        self._refresh()

    def _refresh(self) -> None:
        state, external = self._session.state, self._session.slides.external is not None
        self.button.setEnabled(external or state is not None)
        scope = " the selected layer" if external else " region" if state and state.region else ""
        self.button.setText(f"Grade{scope}" if state else "Grade")
        progress = (
            Progress("Reading the layer", 0.0) if self._adopting is not None else state.progress if state else None
        )
        self.setCurrentIndex(progress is not None)
        if progress:
            self.activity.show_progress(progress)
