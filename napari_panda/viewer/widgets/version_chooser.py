"""Choosing what to look at: another model's result, or the slide as someone signed it."""

from qtpy.QtWidgets import QComboBox

from napari_panda.export import wording
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Verdict
from napari_panda.viewer.state.session import Session


class VersionChooser(QComboBox):
    """It shows only when there is a choice."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._versions: list[Outcome | Verdict | None] = []
        self.setToolTip("Other results for this slide, and what each verdict was signed on")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(self._choose)
        signals = session.result_changed, session.verdicts_changed, session.drawings_changed, session.cores_changed
        session.on(self._refresh, *signals)

    def _choose(self, index: int) -> None:
        version = self._versions[index]
        self._session.attempt(lambda: self._session.slides.show_version(version))

    def _refresh(self) -> None:
        state = self._session.state
        self.clear()
        self._versions = [None]
        self.addItem("Showing: the present")
        if state and not self._session.hidden:
            review = state.present
            usual = review.results.usual(review.slide.mpp) if not review.results.picked else None
            for outcome in review.results.all():
                if outcome is not usual and outcome.grading:
                    self._add(outcome, f"Showing: {wording.result_title(outcome)}", outcome is review.results.picked)
            for verdict in reversed(review.journal.all(Verdict).values()):
                shown = bool(state.signed and state.signed.verdicts == [verdict])
                if shown or review.changed_since(verdict):
                    self._add(verdict, f"Showing: as signed by {wording.signature(verdict)}", shown)
        self.setVisible(self.count() > 1)

    def _add(self, version: Outcome | Verdict, text: str, shown: bool) -> None:
        self._versions.append(version)
        self.addItem(text)
        if shown:
            self.setCurrentIndex(self.count() - 1)
