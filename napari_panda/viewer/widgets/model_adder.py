"""Adding a model: the PANDA winners', a folder, or one on the Hugging Face Hub."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QPushButton, QWidget

from napari_panda.grading.result import Progress
from napari_panda.models.zoo.catalogue import HUB_PREFIX, WINNER
from napari_panda.models.zoo.winner_files import TERMS, is_winner
from napari_panda.viewer.state.jobs import Jobs
from napari_panda.viewer.style import column, row, stack
from napari_panda.viewer.widgets.activity import Activity
from napari_panda.workers.messages import Install, Reply, Returned


class ModelAdder(QWidget):
    added = Signal(str)
    complained = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.jobs = Jobs(self)  # its own process, so that a download does not hold up grading
        self.winner_button = QPushButton("Get the PANDA winners' model…")
        self.winner_button.clicked.connect(lambda: self.add(WINNER))
        folder_button, hub_button = QPushButton("Add from a folder…"), QPushButton("From the Hub…")
        folder_button.clicked.connect(self._browse)
        hub_button.clicked.connect(self._ask_repository)
        self._buttons = column(self.winner_button, row(folder_button, hub_button))
        self.activity = Activity()
        self.activity.cancel_button.clicked.connect(self._finish)
        self.activity.hide()
        stack(self, self._buttons, self.activity)

    def add(self, source: str) -> None:
        if is_winner(source):
            answer = QMessageBox.question(self, "The PANDA winners' model", f"{TERMS}\n\nAccept these terms?")
            if answer != QMessageBox.StandardButton.Yes:
                return
        self.start(source)

    def start(self, source: str) -> None:
        """With its terms accepted. A download that is under way is left to finish."""
        if not self.activity.isHidden():
            return
        self.complained.emit("")
        self.jobs.start(Install(source), self._on_reply)
        self._buttons.hide()
        self.activity.show_progress(Progress("Starting", 0))
        self.activity.show()

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.add(folder)

    def _ask_repository(self) -> None:
        name, confirmed = QInputDialog.getText(self, "A model on the Hugging Face Hub", "Its name, as owner/name:")
        if confirmed and name.strip():
            self.add(HUB_PREFIX + name.strip().removeprefix(HUB_PREFIX))

    def _on_reply(self, reply: Reply) -> None:
        if isinstance(reply, Progress):
            self.activity.show_progress(reply)
            return
        self._finish()
        if isinstance(reply, Returned):
            self.added.emit(reply.value)
        else:
            self.complained.emit(reply.outcome.message)

    def _finish(self) -> None:
        self.jobs.stop()
        self.activity.hide()
        self._buttons.show()
