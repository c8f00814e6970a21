"""The pathologist's verdict: always in view, and apart from the model's result."""

import html

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QComboBox, QLineEdit, QPushButton, QWidget

from napari_panda.export import wording
from napari_panda.review.entries import VERDICTS
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, row, set_text, stack

TYPING_PAUSE_MS = 400


class VerdictBar(QWidget):
    def __init__(self, session: Session, beside_comment: QWidget) -> None:
        super().__init__()
        self._session = session
        self._shown: tuple[SlideReview | None, Reviewer] = None, session.reviewer
        self.choice = QComboBox()
        self.choice.setMaxVisibleItems(len(VERDICTS) + 1)
        self.choice.addItem("Your verdict…")
        for finding, text in VERDICTS.items():
            self.choice.addItem(text, finding)
        self.choice.currentIndexChanged.connect(self._offer)
        self.sign_button = QPushButton("Agree: benign")
        self.sign_button.setFixedWidth(self.sign_button.sizeHint().width() + 12)  # so it stays under the pointer
        self.sign_button.clicked.connect(self._sign)
        self.comment = QLineEdit()
        self.comment.setPlaceholderText("Comment")
        self._pause = QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self.save_comment)
        self.comment.textEdited.connect(lambda: self._pause.start(TYPING_PAUSE_MS))
        self.comment.editingFinished.connect(self.save_comment)
        self.comment.returnPressed.connect(self.comment.clearFocus)
        self.signatures = label("signed")
        stack(self, self.signatures, row(self.choice, self.sign_button), row(self.comment, beside_comment))
        session.on(self._refresh, session.result_changed, session.verdicts_changed)

    @property
    def _can_sign(self) -> bool:
        return bool(self._session.state and not self._session.state.signed)

    def save_comment(self) -> None:
        """As a draft, to the slide and the reviewer that it was typed for."""
        review, reviewer = self._shown
        if review and self.comment.isModified():
            self.comment.setModified(False)
            text = self.comment.text()
            self._session.attempt(lambda: review.set_comment(text, reviewer))

    def _refresh(self) -> None:
        review, reviewer = self._session.review, self._session.reviewer
        if (review, reviewer) != self._shown:
            self.save_comment()
            self._shown = review, reviewer
            own = review.verdict_of(reviewer) if review else None
            self.choice.setCurrentIndex(self.choice.findData(own.finding) if own else 0)
            self.comment.setText(review.comment_of(reviewer) if review else "")
        verdicts = review.verdicts if review and not self._session.hidden else []
        set_text(self.signatures, "\n".join(f"✓ {wording.verdict_line(verdict)}" for verdict in verdicts))
        for part in (self.choice, self.comment):
            part.setEnabled(self._can_sign)
        self._offer()

    def _finding(self) -> str | None:
        """The chosen verdict. With none chosen, the model's score for the slide, where that is on show and sure."""
        review, state = self._session.revealed, self._session.state
        showing = review and state and not state.running and not state.region
        answer = review.answer if showing and review else None
        return self.choice.currentData() or (answer.gleason if answer and answer.call != "indeterminate" else None)

    def _offer(self) -> None:
        finding = self._finding()
        agreeing = finding is not None and not self.choice.currentData()
        self.sign_button.setText(f"Agree: {'benign' if finding == '0+0' else finding}" if agreeing else "Sign")
        self.sign_button.setToolTip(html.escape(f"Sign as {self._session.reviewer.name}"))
        self.sign_button.setEnabled(finding is not None and self._can_sign)

    def _sign(self) -> None:
        if finding := self._finding():
            self.comment.setModified(False)
            self.choice.setCurrentIndex(self.choice.findData(finding))
            self._session.edit(lambda review: review.sign(finding, self._session.reviewer, self.comment.text().strip()))
