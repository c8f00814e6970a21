"""The model's grade in words and as a chart."""

from qtpy.QtWidgets import QWidget

from napari_panda.export import wording
from napari_panda.grading.result import GradePrediction
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.state.slide_state import SlideState
from napari_panda.viewer.style import Palette, label, link, row, set_text, stack
from napari_panda.viewer.widgets.distribution import DistributionChart


class ResultView(QWidget):
    def __init__(self, session: Session, colours: Palette) -> None:
        super().__init__()
        self._session = session
        self._answer: GradePrediction | None = None
        self.whole_slide_button = link("Back to the whole slide")
        self.whole_slide_button.clicked.connect(self._leave_region)
        self._scope = row(label("muted", "Drawn region only"), self.whole_slide_button)
        self.headline = label("headline")
        self.cautions = label("caution")
        self.check_button = link("Go to the spots to check")
        self.summary = label()
        self.chart = DistributionChart(colours)
        self.caption = label("muted")
        self.curve_button = link(checkable=True)
        self.curve_button.toggled.connect(self._show_chart)
        self._under_chart = row(self.caption, self.curve_button)
        self.notes = label("muted")
        words = self._scope, self.headline, self.cautions, self.check_button, self.summary
        stack(self, *words, self.chart, self._under_chart, self.notes, spacing=3)
        session.progressed.connect(self._show_provisional)
        session.on(self._refresh, session.result_changed, session.drawings_changed, session.cores_changed)

    def _refresh(self) -> None:
        state, hidden = self._session.state, self._session.hidden
        self._scope.setVisible(bool(state and state.region))
        self.chart.setVisible(not hidden)
        if state and hidden:
            graded = "It is graded. " if state.review.result else ""
            self._show(None, "Blind review", summary=f"{graded}Predictions show once you have signed a verdict.")
        elif state is None or state.running:
            self._show(None)
            self._show_provisional()
        elif state.region:
            self._show_region(state)
        else:
            self._show_slide(state)

    def _show_provisional(self) -> None:
        state = self._session.state
        if state and state.progress and (answer := state.progress.provisional) and not self._session.hidden:
            self._show(answer)
            self.headline.setText(f"Provisional: {wording.short_grade(answer)}")
            set_text(self.cautions, "More networks are still at work, so this can change.")
            self.check_button.hide()

    def _show_slide(self, state: SlideState) -> None:
        review = state.review
        if not ((result := review.result) and (outcome := review.outcome)):
            self._show(None)
            return
        notes = "\n".join([*result.remarks, wording.model_line(result.provenance)])
        cautions = [note for note in outcome.notes if note not in result.remarks]
        if outcome.key.model_version != self._session.model_version and not state.signed:
            cautions.append("This result is not from the model that is chosen under Setup.")
        if review.answer:
            cautions += [wording.disagreement(result.map_score)] if review.disagrees and result.map_score else []
            self._show(review.answer, caution="\n".join(cautions), notes=notes)
        else:
            areas = wording.pattern_areas(review.measurement) if review.measurement else ""
            advice = "Draw a region under Mark to grade it, or change the specimen under Cores."
            self._show(
                None, "Not a needle biopsy", "\n".join(cautions), f"It gets no slide grade. {areas} {advice}", notes
            )
            self.chart.hide()

    def _show_region(self, state: SlideState) -> None:
        if (graded := state.outcome) and graded.status == "graded":
            self._show(
                graded.answer,
                wording.region_grade(graded),
                graded.warning,
                notes=f"Model “{graded.model}”: {graded.validation}",
            )
            self.chart.setVisible(graded.answer is not None)
        else:
            self._show(None)

    def _show(
        self, answer: GradePrediction | None, headline: str = "", caution: str = "", summary: str = "", notes: str = ""
    ) -> None:
        self._answer = answer
        set_text(self.headline, wording.headline(answer) if answer else headline)
        set_text(self.cautions, "\n".join(filter(None, [*(wording.cautions(answer) if answer else []), caution])))
        set_text(self.summary, f"{wording.chances(answer)}\n{wording.plausible_grades(answer)}" if answer else summary)
        self.check_button.setVisible(bool(answer and answer.call == "indeterminate"))
        set_text(self.notes, notes)
        self._under_chart.setVisible(answer is not None)
        self.curve_button.setVisible(bool(answer and answer.curve))
        self._show_chart()

    def _show_chart(self) -> None:
        answer = self._answer
        as_curve = self.curve_button.isChecked() and bool(answer and answer.curve)
        self.curve_button.setText("Show bars" if as_curve else "Show LDL curve")
        members = len(answer.members) if answer else 0
        spread = f"Lines: range of {members} networks" if members > 1 else ""
        self.caption.setText("Raw output, smoothed by design" if as_curve else spread)
        self.chart.show_answer(answer, as_curve)

    def _leave_region(self) -> None:
        if state := self._session.state:
            state.roi = None
            self._session.announce()
