"""Grade all: the worklist's slides, in the background."""

from collections import deque
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_panda.review.slide_review import SlideReview
from napari_panda.review.worklist import Summary, review_or_summary, summarise
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.worklist.model import WorklistModel
from napari_panda.workers.messages import Ended, Reply


class WorklistGrader(QObject):
    """One slide at a time, so that a click on Grade waits for one slide at most."""

    advanced = Signal()

    def __init__(self, session: Session, worklist: WorklistModel) -> None:
        super().__init__(session)
        self._session, self._worklist = session, worklist
        self.waiting: deque[Path] = deque()
        self._running: tuple[int, SlideReview] | None = None
        session.model_changed.connect(self.stop)

    @property
    def left(self) -> int:
        return len(self.waiting) + bool(self._running)

    def start(self) -> None:
        self.waiting = deque(path for path in self._worklist.paths if not _is_settled(self._worklist.summary(path)))
        self._next()

    def stop(self) -> None:
        self.waiting.clear()
        if self._running:
            self._session.jobs.cancel(self._running[0])
            self._next()

    def _receive(self, reply: Reply) -> None:
        if self._running and isinstance(reply, Ended):
            review = self._running[1]
            states = self._session.slides.states.values()
            review = next((state.present for state in states if state.slide.path == review.slide.path), review)
            if not self._session.attempt(lambda: review.add_outcome(reply.outcome, reply.packed)):
                self.waiting.clear()
            self._worklist.update(summarise(review, self._session.model_version))
            self._next()

    def _next(self) -> None:
        session = self._session
        if self._running:
            self._running[1].slide.close()
        done, self._running, self._worklist.busy = self._worklist.busy, None, None
        while self.waiting and not self._running:
            review = review_or_summary(path := self.waiting.popleft(), session.model_version)
            if isinstance(review, Summary):
                self._worklist.update(review)
            elif _is_settled(summary := summarise(review, session.model_version)):
                self._worklist.update(summary)
                review.slide.close()
            else:
                self._running = session.jobs.start(session.order_for(review.slide), self._receive), review
                self._worklist.busy = path
        for path in filter(None, (done, self._worklist.busy)):
            self._worklist.redraw(path)
        self.advanced.emit()


def _is_settled(slide: Summary) -> bool:
    """Whether grading again would change nothing."""
    return bool(slide.outcome and slide.outcome.is_lasting and slide.outcome.is_current)
