"""Errors whose message is written for the user and can be shown as it is."""


class PandaError(Exception):
    """Base of every error that this package raises on purpose."""


class SlideError(PandaError):
    """A slide, or a part of it, cannot be read."""


class RefusedError(PandaError):
    """The slide is readable, but a grade for it would mean nothing."""


class UnknownSpacingError(RefusedError):
    """The slide's µm per pixel is needed and not known."""


class ReviewError(PandaError):
    """A review cannot be saved, or annotations cannot be imported."""


class ModelError(PandaError):
    """A model cannot be found, loaded or run."""
