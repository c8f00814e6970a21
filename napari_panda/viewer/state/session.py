"""What the panel's parts share: the slide on show, the reviewer, the model, and the way to change a review."""

from collections.abc import Callable
from functools import partial
from typing import Any

import napari
import shapely
from qtpy.QtCore import QObject, Signal

from napari_panda.errors import PandaError
from napari_panda.grading.result import Progress
from napari_panda.models.zoo.catalogue import default_model, version_of
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Cores, Region, Roi, Ruler, SpecimenChoice, Verdict
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import Slide
from napari_panda.text import printable
from napari_panda.viewer.canvas.camera import Camera
from napari_panda.viewer.state.jobs import Jobs
from napari_panda.viewer.state.slide_state import SlideState
from napari_panda.viewer.state.slides import OpenSlides
from napari_panda.workers.messages import Ended, Grade, LoadModel, Reply


class Session(QObject):
    # These describe the slide on show. When that is another one, only `slide_changed` is emitted.
    slide_changed = Signal()
    result_changed = Signal()  # an outcome, whether one is on its way, or whether it is hidden
    drawings_changed = Signal()
    cores_changed = Signal()
    verdicts_changed = Signal()
    progressed = Signal()
    tool_changed = Signal()
    reviewer_changed = Signal()
    model_changed = Signal()
    roi_drawn = Signal()
    acted = Signal()  # the user did something, so the last message has had its time
    complained = Signal(str)
    informed = Signal(str)

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.camera, self.jobs = Camera(viewer), Jobs(self)
        self.reviewer = Reviewer.remembered()
        self.model, self.device, self.model_version = default_model(), "auto", version_of()
        self.tool: str | None = None  # what dragging on the slide draws
        self._announced: dict[str, Any] = {}
        self.slides = OpenSlides(viewer, self, lambda: self.model_version)
        self.slides.changed.connect(self._on_slides)
        self.slides.closed.connect(self.cancel)

    def on(self, slot: Callable[[], None], *signals: Any) -> None:
        """Call `slot` for another slide, and on these signals."""
        for signal in (self.slide_changed, *signals):
            signal.connect(slot)

    @property
    def state(self) -> SlideState | None:
        return self.slides.current

    @property
    def review(self) -> SlideReview | None:
        return self.state.review if self.state else None

    @property
    def hidden(self) -> bool:
        """Whether blind mode hides the predictions for the slide on show."""
        return bool(self.state and self.state.present.hidden_from(self.reviewer))

    @property
    def revealed(self) -> SlideReview | None:
        """The review on show, if it has a result that the reviewer may see."""
        return self.review if self.review and self.review.result and not self.hidden else None

    def edit(self, change: Callable[[SlideReview], object]) -> bool:
        """Change the review on show. A failure is told in the panel."""
        review = self.review
        return review is not None and self.attempt(lambda: change(review))

    def attempt(self, action: Callable[[], object]) -> bool:
        """Run it, and announce whatever it changed."""
        try:
            action()
        except (PandaError, OSError) as error:
            self.announce()
            self.complained.emit(printable(str(error)))
            return False
        self.announce()
        return True

    def announce(self) -> None:
        """Emit a signal for each part of the state that differs from the last time."""
        before, self._announced = self._announced, self._parts()
        changed = [name for name, part in self._announced.items() if name not in before or before[name] != part]
        state = self.state
        if state and not self.hidden and (state.running or state.tiles or (state.outcome and state.outcome.answer)):
            self.reviewer.note_seen(state.slide.fingerprint)
        for name in ["slide_changed"] if "slide_changed" in changed else changed:
            getattr(self, name).emit()
        self.acted.emit()

    def take_in_other_windows(self) -> None:
        if self.state and self.state.present.reload():
            self.slides.place()

    def set_reviewer(self, reviewer: Reviewer) -> None:
        self.reviewer = reviewer
        if self.state and self.hidden:
            self.slides.show_version(None)
        self.attempt(reviewer.remember)
        self.reviewer_changed.emit()

    def set_tool(self, tool: str | None) -> None:
        self.tool = tool
        self.announce()

    def set_model(self, model: str, device: str) -> None:
        before, self.model, self.device, self.model_version = self.model_version, model, device, version_of(model)
        self.jobs.start(LoadModel(model, device))
        if self.model_version != before:
            for state in self.slides.states.values():
                state.present.pick(None)
                state.present.results.setback = None
            self.model_changed.emit()
            self.slides.place()

    def order_for(self, slide: Slide, region: shapely.Geometry | None = None) -> Grade:
        return Grade(slide.path, slide.mpp_override, self.model, self.device, region)

    def grade(self) -> None:
        """The slide on show, or its ROI."""
        if state := self.state:
            self.slides.show_version(None)
            self.jobs.cancel(state.job)
            state.begin(self.jobs.start(self.order_for(state.slide, state.region), partial(self._on_reply, state)))
            self.announce()

    def cancel(self, state: SlideState | None) -> None:
        if state and state.running:
            self.jobs.cancel(state.job)
            state.stop()
            self.announce()

    def _on_reply(self, state: SlideState, reply: Reply) -> None:
        if isinstance(reply, Progress):
            state.advance(reply)
            if state is self.state:
                self.progressed.emit()
        elif isinstance(reply, Ended):
            state.stop()
            self.attempt(lambda: state.present.add_outcome(reply.outcome, reply.packed))
            self.slides.graded.emit(state)

    def _on_slides(self) -> None:
        self._announced = {}
        self.announce()

    def _parts(self) -> dict[str, Any]:
        """For each signal, a value that changes when it is due."""
        state, review = self.state, self.review
        parts: dict[str, Any] = {"slide_changed": (id(review), self.reviewer), "tool_changed": self.tool}
        if state and review:
            journal, outcomes = review.journal, [review.outcome, state.outcome, review.results.setback]
            shown = [(one.id, one.status) for one in outcomes if isinstance(one, Outcome)]
            parts["result_changed"] = shown, review.results.count, review.specimen, state.job, state.region, self.hidden
            parts["drawings_changed"] = journal.entries(Region | Ruler | Roi)
            parts["cores_changed"] = journal.entries(Cores | SpecimenChoice)
            parts["verdicts_changed"] = journal.entries(Verdict)
        return parts
