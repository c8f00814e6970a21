"""Errors and hints, in plain words."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_panda.sample import slide_title
from napari_panda.viewer.canvas.tools import TOOLS
from napari_panda.viewer.state.saving import Saver
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, set_text, stack

UNSAVED = "Your last changes are not saved. Free some space; saving is tried again until it works."
UNSHARED = (
    "Your work on {} is saved only on this computer, since the slides' folder cannot be written to. "
    "Colleagues will get it as soon as it can be."
)


class Messages(QWidget):
    """A complaint or a notice stays until the user's next step."""

    def __init__(self, session: Session, saver: Saver) -> None:
        super().__init__()
        self._session, self._saver = session, saver
        self.problem, self.saving, self.notice = label("problem"), label("caution"), label("notice")
        stack(self, self.problem, self.saving, self.notice)
        session.acted.connect(self._refresh)
        saver.changed.connect(self._tell_of_saving)
        session.complained.connect(partial(set_text, self.problem))
        session.informed.connect(partial(set_text, self.notice))

    def _refresh(self) -> None:
        state, tool = self._session.state, self._session.tool
        problems = [state.problem, *state.present.warnings] if state else []
        set_text(self.problem, "\n".join(filter(None, problems)))
        signed = "This is the slide as it was signed. It cannot be changed." if state and state.signed else ""
        set_text(self.notice, f"{TOOLS[tool][1]} Esc to stop." if tool else signed)
        self._tell_of_saving()

    def _tell_of_saving(self) -> None:
        reviews = [state.present for state in self._session.slides.states.values()]
        unshared = {*self._saver.unshared} - {review.slide.path for review in reviews}
        unshared |= {review.slide.path for review in reviews if review.store and review.store.is_unshared}
        which = slide_title(min(unshared)) if len(unshared) == 1 else f"{len(unshared)} slides"
        unsaved = any(review.is_unsaved for review in reviews)
        set_text(self.saving, UNSAVED if unsaved else UNSHARED.format(which) if unshared else "")
