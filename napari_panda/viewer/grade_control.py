"""The Grade button, and the progress that takes its place."""

from collections.abc import Callable

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QStackedWidget

from napari_panda.batch.outcome import NoGrade
from napari_panda.batch.process import GradingProcess, Reply
from napari_panda.grading.result import Grading, Progress
from napari_panda.viewer.activity import Activity
from napari_panda.viewer.session import Session
from napari_panda.viewer.state import SlideState


class GradeControl(QStackedWidget):
    tiles_finished = Signal()

    def __init__(self, session: Session, submit: Callable[..., int], process: GradingProcess) -> None:
        super().__init__()
        self._session, self._submit, self._process = session, submit, process
        self.about_to_grade: Callable[[], bool] = lambda: True
        self.button = QPushButton("Grade")
        self.button.setObjectName("grade")
        self.button.clicked.connect(self._grade)
        self.activity = Activity()
        self.activity.cancel_button.clicked.connect(lambda: self._cancel(session.state))
        self.addWidget(self.button)
        self.addWidget(self.activity)
        self.setFixedHeight(36)
        session.slides.closed.connect(self._cancel)
        session.changed.connect(self._refresh)

    def receive(self, number: int, reply: Reply) -> None:
        state = next((state for state in self._session.slides.states.values() if state.request == number), None)
        if state and isinstance(reply, Grading | NoGrade):
            self._session.attempt(lambda: state.receive(reply))
        elif state and isinstance(reply, Progress):
            state.receive(reply)
            if state is self._session.state:
                self.activity.show_progress(reply)
                self.tiles_finished.emit()

    def _grade(self) -> None:
        if self.about_to_grade() and (state := self._session.state):
            state.begin(self._submit(state.slide, state.region))
            self._session.changed.emit()

    def _cancel(self, state: SlideState | None) -> None:
        if state and state.request is not None:
            self._process.cancel(state.request)
            state.stop()
            self._session.changed.emit()

    def _refresh(self) -> None:
        state = self._session.state
        self.button.setEnabled(state is not None)
        self.button.setText("Grade region" if state and state.region else "Grade")
        self.setCurrentIndex(bool(state and state.running))
        if state and state.progress:
            self.activity.show_progress(state.progress)
