"""Who signs, and whether blind."""

from magicgui.widgets import CheckBox, LineEdit
from qtpy.QtWidgets import QLabel, QWidget

from napari_panda.review.reviewer import Reviewer
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import row, stack


class ReviewerSettings(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.name = LineEdit(value=session.reviewer.name, tooltip="Each reviewer has their own verdict")
        self.blind = CheckBox(
            value=session.reviewer.blind, text="Blind", tooltip="Hide predictions until you have signed"
        )
        self.name.native.editingFinished.connect(self._apply)
        self.name.native.returnPressed.connect(self.name.native.clearFocus)
        self.blind.changed.connect(self._apply)
        stack(self, row(QLabel("Reviewer"), self.name.native, self.blind.native, stretch=1))

    def _apply(self) -> None:
        self.name.value = " ".join(self.name.value.split()) or self._session.reviewer.name
        if (reviewer := Reviewer(self.name.value, self.blind.value)) != self._session.reviewer:
            self._session.set_reviewer(reviewer)
