"""Work in another process, as the window sees it."""

import math
from contextlib import suppress

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from napari_panda.grading.result import Progress
from napari_panda.viewer.style import column, label, row, stack
from napari_panda.workers.process import GradingProcess, Reply


class Replies(QObject):
    """A process whose replies arrive on the GUI thread. It starts with its first request."""

    arrived = Signal(int, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.process = GradingProcess(self._emit)

    def _emit(self, number: int, reply: Reply) -> None:
        with suppress(RuntimeError):  # the panel may be deleted with a reply on its way
            self.arrived.emit(number, reply)


class Activity(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.step = label("muted")
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.cancel_button = QPushButton("Cancel")
        stack(self, row(column(self.step, self.bar), self.cancel_button))

    def show_progress(self, progress: Progress) -> None:
        self.step.setText(f"{progress.step}…")
        self.bar.setRange(0, 100 if progress.done else 0)
        self.bar.setValue(math.ceil(100 * progress.done))
