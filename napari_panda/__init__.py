"""Gleason and ISUP grading of prostate biopsy slides. Research use, not for diagnosis.

Names are imported on first use, so `import napari_panda` loads neither torch nor Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_panda.errors import ModelError, PandaError, RefusedError, ReviewError, SlideError, UnknownSpacingError

if TYPE_CHECKING:
    from napari_panda.grading.pipeline import grade, grade_steps
    from napari_panda.grading.result import Grading, Progress
    from napari_panda.models.model import Model, load_model
    from napari_panda.review.reviewer import Reviewer
    from napari_panda.review.slide_review import open_review
    from napari_panda.sample import sample_path
    from napari_panda.slides.slide import Slide, open_slide

__all__ = [
    "Grading",
    "Model",
    "ModelError",
    "PandaError",
    "Progress",
    "RefusedError",
    "ReviewError",
    "Reviewer",
    "Slide",
    "SlideError",
    "UnknownSpacingError",
    "grade",
    "grade_steps",
    "load_model",
    "open_review",
    "open_slide",
    "sample_path",
]
_HOMES = {
    "grade": "grading.pipeline",
    "grade_steps": "grading.pipeline",
    "Grading": "grading.result",
    "Progress": "grading.result",
    "Model": "models.model",
    "load_model": "models.model",
    "open_review": "review.slide_review",
    "Reviewer": "review.reviewer",
    "sample_path": "sample",
    "Slide": "slides.slide",
    "open_slide": "slides.slide",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
