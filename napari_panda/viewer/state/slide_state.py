"""What the panel knows about one open slide. No Qt here."""

from dataclasses import dataclass, field

import shapely

from napari_panda.batch.outcome import NoGrade
from napari_panda.grading.result import Grading, Progress
from napari_panda.grading.tile_scores import TileScores, joined
from napari_panda.review.entries import Roi
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import Slide


@dataclass(eq=False)
class SlideState:
    review: SlideReview
    roi: str | None = None  # the drawn area that Grade applies to, if not the whole slide
    request: int | None = None  # the running request; a reply to any other is dropped
    progress: Progress | None = None
    problem: NoGrade | None = None
    _region: shapely.Geometry | None = None  # of the running request
    _region_result: tuple[shapely.Geometry, Grading] | None = None
    _finished: list[TileScores] = field(default_factory=list)

    @property
    def slide(self) -> Slide:
        return self.review.slide

    @property
    def running(self) -> bool:
        return self.request is not None

    @property
    def region(self) -> shapely.Geometry | None:
        return self.review.shapes(Roi).get(self.roi) if self.roi else None

    @property
    def mapped(self) -> Grading | None:
        """The result whose heatmap is on show."""
        if self._region_result and self._region_result[0] == self.region:
            return self._region_result[1]
        return self.review.result

    @property
    def tiles(self) -> TileScores | None:
        """During a run, those finished so far."""
        if self.running:
            return joined(self._finished) if self._finished else None
        return self.mapped.tiles if self.mapped else None

    def begin(self, request: int) -> None:
        self.stop()
        self.request, self.progress, self.problem, self._region = request, Progress("Starting", 0.0), None, self.region

    def receive(self, reply: Progress | Grading | NoGrade) -> None:
        if isinstance(reply, Progress):
            self.progress = reply
            self._finished += [reply.tiles] if reply.tiles else []
            return
        self.stop()
        if isinstance(reply, NoGrade):
            self.problem = reply
        elif self._region is None:
            self.review.set_result(reply)
        else:
            self._region_result = self._region, reply
            self.review.set_area_grade(self._region, reply)

    def stop(self) -> None:
        """An earlier result shows again."""
        self.request, self.progress, self._finished = None, None, []
