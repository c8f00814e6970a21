"""What the panel's parts share: the slide on show, the reviewer, and the way to change a review."""

from collections.abc import Callable

import napari
from qtpy.QtCore import QObject, Signal

from napari_panda.errors import PandaError
from napari_panda.review.entries import AreaGrade
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview
from napari_panda.viewer.canvas.camera import Camera
from napari_panda.viewer.state.slide_state import SlideState
from napari_panda.viewer.state.slides import OpenSlides


class Session(QObject):
    changed = Signal()
    complained = Signal(str)
    informed = Signal(str)
    reviewer_changed = Signal()
    roi_drawn = Signal()  # a region was drawn, to be graded

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.camera = Camera(viewer)
        self.slides = OpenSlides(viewer, self)
        self.slides.changed.connect(self.changed)
        self.changed.connect(self._note_seen)
        self.reviewer = Reviewer.remembered()
        self.tool: str | None = None  # what dragging on the slide draws

    @property
    def state(self) -> SlideState | None:
        return self.slides.current

    @property
    def review(self) -> SlideReview | None:
        return self.state.review if self.state else None

    @property
    def hidden(self) -> bool:
        """Whether blind mode hides the predictions for the slide on show."""
        return bool(self.review and self.review.hidden_from(self.reviewer))

    @property
    def revealed(self) -> SlideReview | None:
        """The review on show, if it has a result that the reviewer may see."""
        return self.review if self.review and self.review.result and not self.hidden else None

    def edit(self, change: Callable[[SlideReview], object]) -> bool:
        """Change the review on show, and redraw. A failure is told in the panel."""
        review = self.review
        return review is not None and self.attempt(lambda: change(review))

    def attempt(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except (PandaError, OSError) as error:
            self.changed.emit()
            self.complained.emit(str(error))
            return False
        self.changed.emit()
        return True

    def take_in_other_windows(self) -> None:
        if self.review and self.review.journal.reload():
            self.changed.emit()

    def _note_seen(self) -> None:
        if (
            self.state
            and not self.hidden
            and (self.state.running or self.state.tiles or self.state.review.journal.all(AreaGrade))
        ):
            self.reviewer.note_seen(self.state.slide.fingerprint)

    def set_reviewer(self, reviewer: Reviewer) -> None:
        self.reviewer = reviewer
        self.reviewer_changed.emit()
        self.attempt(reviewer.remember)

    def set_tool(self, tool: str | None) -> None:
        self.tool = tool
        self.changed.emit()
