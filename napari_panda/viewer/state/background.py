"""Work on the slide on show that the user does not wait for."""

import math
from functools import partial

import shapely
from qtpy.QtCore import QObject

from napari_panda.review.slide_review import SlideReview
from napari_panda.viewer.state.session import Session
from napari_panda.workers.messages import Ended, FindTissue, Reply

PREVIEWED_UM2 = 600e6


class CoreGrader(QObject):
    """A merged or split core, or a mosaic model's, gets its own distribution, if the chosen model graded its slide."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._asked: dict[tuple[SlideReview, str | None, shapely.Geometry], int] = {}
        session.on(self._ask, session.result_changed, session.cores_changed)

    def _ask(self) -> None:
        """Never ahead of a grade that the user waits for."""
        session, state = self._session, self._session.state
        review = state.present if state and not state.running else None
        if review and not (review.result and review.result.provenance.model_version == session.model_version):
            review = None
        for asked in [asked for asked in self._asked if asked[:2] != (review, session.model_version)]:
            session.jobs.cancel(self._asked.pop(asked))
        for core in review.cores if review else []:
            assert review
            if (
                not review.core_answer(core)
                and (asked := (review, session.model_version, core.outline)) not in self._asked
            ):
                order = session.order_for(review.slide, core.outline)
                self._asked[asked] = session.jobs.start(order, partial(self._receive, review))

    def _receive(self, review: SlideReview, reply: Reply) -> None:
        if isinstance(reply, Ended) and reply.outcome.grading:
            self._session.attempt(lambda: review.add_outcome(reply.outcome, reply.packed))


class Previewer(QObject):
    """Has the tissue of an ungraded slide found before the click. It cannot be stopped, so a large slide waits."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._job: int | None = None
        session.slides.changed.connect(self.look)

    def look(self) -> None:
        self._session.jobs.cancel(self._job)
        review = self._session.review
        if review and not review.outcome and review.slide.mpp and math.prod(review.slide.size_um) < PREVIEWED_UM2:
            self._job = self._session.jobs.start(FindTissue(review.slide.path, review.slide.mpp_override))
