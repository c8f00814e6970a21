"""Why a slide got no grade."""

import logging
from dataclasses import dataclass
from typing import Literal

from napari_panda.errors import PandaError, RefusedError


@dataclass(frozen=True)
class NoGrade:
    status: Literal["refused", "failed"]
    message: str

    @classmethod
    def because(cls, error: Exception) -> "NoGrade":
        if isinstance(error, RefusedError):
            return cls("refused", str(error))
        if isinstance(error, PandaError | OSError):
            return cls("failed", str(error))
        logging.getLogger(__name__).error("Grading failed", exc_info=error)
        return cls("failed", f"Grading stopped on an unexpected error ({type(error).__name__}: {error}).")
