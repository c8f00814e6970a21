"""Grading that the user does not wait for: the worklist's slides, and cores that they have edited."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import shapely
from qtpy.QtCore import QObject, Signal

from napari_panda.batch.outcome import NoGrade
from napari_panda.errors import PandaError
from napari_panda.grading.result import Grading
from napari_panda.review.slide_review import SlideReview, open_review
from napari_panda.review.worklist import summarise, summary_of
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.worklist.model import WorklistModel
from napari_panda.workers.process import GradingProcess, Reply

Submit = Callable[..., int]
PREVIEWED_UM2 = 600e6


class WorklistGrader(QObject):
    """One slide at a time, so that a click on Grade waits for one slide at most."""

    advanced = Signal()

    def __init__(self, session: Session, worklist: WorklistModel, submit: Submit, process: GradingProcess) -> None:
        super().__init__(session)
        self._session, self._worklist, self._submit, self._process = session, worklist, submit, process
        self.waiting: deque[Path] = deque()
        self._running: tuple[int, SlideReview] | None = None

    @property
    def left(self) -> int:
        return len(self.waiting) + bool(self._running)

    def start(self) -> None:
        self.waiting = deque(path for path in self._worklist.paths if not self._worklist.summary(path).graded)
        self._next()

    def stop(self) -> None:
        self.waiting.clear()
        if self._running:
            self._process.cancel(self._running[0])
        self._next()

    def receive(self, number: int, reply: Reply) -> None:
        if self._running and number == self._running[0] and isinstance(reply, Grading | NoGrade):
            review = self._running[1]
            problem = reply.message if isinstance(reply, NoGrade) else ""
            if isinstance(reply, Grading):
                states = self._session.slides.states.values()
                review = next((state.review for state in states if state.slide.path == review.slide.path), review)
                if not self._session.attempt(lambda: review.set_result(reply)):
                    self.waiting.clear()
            self._worklist.update(replace(summarise(review), problem=problem))
            self._next()

    def _next(self) -> None:
        if self._running:
            self._running[1].slide.close()
        done, self._running, self._worklist.busy = self._worklist.busy, None, None
        while self.waiting and not self._running:
            path = self.waiting.popleft()
            try:
                review = open_review(path)
            except PandaError:
                self._worklist.update(summary_of(path))
                continue
            if review.result:
                review.slide.close()
            else:
                self._running, self._worklist.busy = (self._submit(review.slide), review), path
        for path in filter(None, (done, self._worklist.busy)):
            self._worklist.redraw(path)
        self.advanced.emit()


class CoreGrader(QObject):
    """A merged or split core, or a mosaic model's, gets its own distribution, if the chosen model graded its slide."""

    def __init__(self, session: Session, submit: Submit, process: GradingProcess) -> None:
        super().__init__(session)
        self._session, self._submit, self._process = session, submit, process
        self._asked: dict[int, tuple[SlideReview, shapely.Geometry]] = {}
        session.changed.connect(self._ask)

    def _ask(self) -> None:
        """Only for the slide on show, and never ahead of a grade that the user waits for."""
        state = self._session.state
        review = state.review if state and not state.running else None
        for number in [number for number, (asker, _) in self._asked.items() if asker is not review]:
            self._process.cancel(number)
            del self._asked[number]
        if not review:
            return
        for core in review.cores:
            if not review.core_answer(core) and (review, core.outline) not in self._asked.values():
                self._asked[self._submit(review.slide, core.outline)] = review, core.outline

    def receive(self, number: int, reply: Reply) -> None:
        if number in self._asked and isinstance(reply, Grading):
            review, outline = self._asked[number]
            self._session.attempt(lambda: review.set_area_grade(outline, reply))


class Previewer(QObject):
    """Has the tissue of an ungraded slide found before the click. It cannot be stopped, so a large slide waits."""

    def __init__(self, session: Session, process: GradingProcess) -> None:
        super().__init__(session)
        self._session, self._process = session, process
        self._request: int | None = None
        session.slides.changed.connect(self.look)

    def look(self) -> None:
        if self._request is not None:
            self._process.cancel(self._request)
        review, self._request = self._session.review, None
        if review and not review.result and review.slide.mpp and math.prod(review.slide.size_um) < PREVIEWED_UM2:
            self._request = self._process.preview(review.slide)
