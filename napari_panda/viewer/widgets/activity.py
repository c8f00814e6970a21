"""A progress bar with its Cancel button."""

import math

from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from napari_panda.grading.result import Progress
from napari_panda.viewer.style import column, label, row, stack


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
