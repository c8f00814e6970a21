"""Errors and hints, in plain words."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_panda.viewer.canvas.tools import TOOLS
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, set_text, stack

UNSAVED = "Your last changes are not saved. Free some space; the next change saves them all."


class Messages(QWidget):
    """A complaint or a notice stays until the next change."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.problem, self.notice = label("problem"), label("notice")
        stack(self, self.problem, self.notice)
        session.changed.connect(self._refresh)
        session.complained.connect(partial(set_text, self.problem))
        session.informed.connect(partial(set_text, self.notice))

    def _refresh(self) -> None:
        state, tool = self._session.state, self._session.tool
        problems = []
        if state:
            problems += [state.problem.message] if state.problem else []
            problems += state.review.warnings + [UNSAVED] * state.review.journal.unsaved
        set_text(self.problem, "\n".join(problems))
        set_text(self.notice, f"{TOOLS[tool][1]} Esc to stop." if tool else "")
