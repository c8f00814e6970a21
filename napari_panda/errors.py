"""Errors whose message is written for the user and can be shown as it is."""

from typing import Literal

from napari_panda.text import printable

# What programs can act on, since the wording of a message may change.
Reason = Literal[
    "not_found",
    "no_permission",
    "damaged",
    "unsupported",
    "too_large",
    "unknown_spacing",
    "too_coarse",
    "not_he",
    "no_tissue",
    "out_of_focus",
    "spoilt_tissue",
    "not_a_biopsy",
    "model_error",
    "crashed",
    "other",
]


class PandaError(Exception):
    """Base of every error that this package raises on purpose."""

    reason: Reason = "other"

    def __init__(self, message: str, reason: Reason | None = None) -> None:
        super().__init__(printable(message))
        self.reason = reason or self.reason


class SlideError(PandaError):
    """A slide, or a part of it, cannot be read."""

    reason: Reason = "damaged"


class RefusedError(PandaError):
    """The slide is readable, but a grade for it would mean nothing."""


class UnknownSpacingError(RefusedError):
    """The slide's µm per pixel is needed and not known."""

    reason: Reason = "unknown_spacing"


class ReviewError(PandaError):
    """A review cannot be saved, or annotations cannot be imported."""


class ModelError(PandaError):
    """A model cannot be found, loaded or run."""

    reason: Reason = "model_error"
