"""What the panel knows about one open slide. No Qt here."""

from dataclasses import dataclass, field

import shapely

from napari_panda.grading.result import Grading, Progress
from napari_panda.grading.tile_scores import TileScores, joined
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Roi
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import Slide


@dataclass(eq=False)
class SlideState:
    present: SlideReview
    signed: SlideReview | None = None  # the slide as it was signed, while that is on show
    roi: str | None = None  # the drawn area that Grade applies to, if not the whole slide
    job: int | None = None  # the one that is grading it
    progress: Progress | None = None
    _finished: list[TileScores] = field(default_factory=list)

    @property
    def review(self) -> SlideReview:
        """The one on show."""
        return self.signed or self.present

    @property
    def slide(self) -> Slide:
        return self.review.slide

    @property
    def running(self) -> bool:
        return self.job is not None

    @property
    def region(self) -> shapely.Geometry | None:
        return self.review.shapes(Roi).get(self.roi) if self.roi else None

    @property
    def outcome(self) -> Outcome | None:
        """The ROI's while one is chosen, and otherwise the slide's."""
        return self.review.region_outcome(region) if (region := self.region) else self.review.outcome

    @property
    def problem(self) -> str:
        """Why there is no map, or why the last try gave none."""
        outcome = None if self.running else self.review.results.setback or self.outcome
        return outcome.message if outcome and (outcome.reason != "not_a_biopsy") else ""

    @property
    def mapped(self) -> Grading | None:
        """The result whose heatmap is on show."""
        outcome = self.outcome if self.region else None
        return (outcome.grading if outcome else None) or self.review.result

    @property
    def tiles(self) -> TileScores | None:
        """During a run, those finished so far."""
        if self.running:
            return joined(self._finished) if self._finished else None
        return self.mapped.tiles if self.mapped else None

    def begin(self, job: int) -> None:
        self.job, self.progress, self._finished = job, Progress("Starting", 0.0), []

    def advance(self, progress: Progress) -> None:
        self.progress = progress
        self._finished += [progress.tiles] if progress.tiles else []

    def stop(self) -> None:
        """An earlier result shows again."""
        self.job, self.progress, self._finished = None, None, []
