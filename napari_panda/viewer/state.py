"""What the panel knows about one open slide. No Qt here."""

from dataclasses import dataclass, field

from napari_panda.batch.outcome import NoGrade
from napari_panda.grading.result import Grading, Progress
from napari_panda.grading.tile_scores import TileScores, joined
from napari_panda.slides.slide import Slide


@dataclass(eq=False)
class SlideState:
    slide: Slide
    request: int | None = None  # the running request; a reply to any other is dropped
    progress: Progress | None = None
    result: Grading | None = None
    problem: NoGrade | None = None
    _finished: list[TileScores] = field(default_factory=list)

    @property
    def running(self) -> bool:
        return self.request is not None

    @property
    def tiles(self) -> TileScores | None:
        """Those finished so far during a run, and otherwise the result's."""
        if self.running:
            return joined(self._finished) if self._finished else None
        return self.result.tiles if self.result else None

    def begin(self, request: int) -> None:
        self.stop()
        self.request, self.progress, self.problem = request, Progress("Starting", 0.0), None

    def receive(self, reply: Progress | Grading | NoGrade) -> None:
        if isinstance(reply, Progress):
            self.progress = reply
            self._finished += [reply.tiles] if reply.tiles else []
        else:
            self.stop()
            self.result, self.problem = (reply, None) if isinstance(reply, Grading) else (None, reply)

    def stop(self) -> None:
        """An earlier result shows again."""
        self.request, self.progress, self._finished = None, None, []
