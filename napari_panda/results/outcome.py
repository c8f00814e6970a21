"""What came of asking a model to grade a slide, or a region of one."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import shapely

from napari_panda.errors import PandaError, Reason, RefusedError
from napari_panda.grading.result import GradePrediction, Grading, Progress
from napari_panda.slides.slide import Slide
from napari_panda.text import printable
from napari_panda.tissue.cores import Specimen

if TYPE_CHECKING:
    from napari_panda.models.model import Model

PIPELINE_VERSION = 2  # raise it when the same model would grade the same slide otherwise
NOT_A_BIOPSY = "This does not look like a needle biopsy, so it gets no slide grade."
Status = Literal["graded", "refused", "failed"]


@dataclass(frozen=True)
class Key:
    """Outcomes with different keys never replace each other. What could not be learned before a failure is empty."""

    slide: str = ""  # its fingerprint
    model_version: str = ""
    mpp: float | None = None
    region: str = ""  # see region_name; empty for the whole slide

    @classmethod
    def of(cls, slide: Slide, model_version: str, region: shapely.Geometry | None = None) -> Self:
        name = "" if region is None else region_name(pixel_wkt(region, slide.mpp))
        return cls(slide.fingerprint, model_version, slide.mpp, name)


@dataclass(frozen=True)
class Totals:
    """The measurements that a table shows. All but the first need a pattern map."""

    tissue_mm2: float | None = None
    pattern_mm2: tuple[float, ...] | None = None  # of patterns 3, 4 and 5
    map_score: str | None = None
    cores: tuple[int, int] | None = None  # with cancer, and all


@dataclass(frozen=True)
class Outcome:
    key: Key
    status: Status
    reason: Reason | None = None  # why there is no grade
    message: str = ""  # the same in words
    model: str = ""
    validation: str = ""
    prediction: GradePrediction | None = None  # on all the tissue, even if the specimen is not a biopsy
    totals: Totals = Totals()
    warning: str = ""  # that tissue which was left out could change the grade
    remarks: tuple[str, ...] = ()
    pipeline_version: int = PIPELINE_VERSION
    id: str = field(default="", compare=False)  # names its file, and is what a verdict refers to
    made_ns: int = field(default_factory=time.time_ns, compare=False)
    grading: Grading | None = field(default=None, compare=False, repr=False)  # with the maps; lists do without it

    def __post_init__(self) -> None:
        if not self.id:  # grading again to the same result makes no second file
            digest = hashlib.sha256(repr(replace(self, id="-", made_ns=0)).encode())
            for array in (self.grading.mask.areas, *self.grading.tiles.columns.values()) if self.grading else ():
                digest.update(array.tobytes())
            object.__setattr__(self, "id", digest.hexdigest()[:16])

    @classmethod
    def of(cls, result: Grading, region: str = "", **fields: Any) -> Self:
        source, measured, mapped = result.provenance, result.measurement, result.tiles.patterns is not None
        cores = measured.positive_cores if mapped and result.cores else None
        return cls(
            Key(source.slide, source.model_version, source.mpp, region),
            **_standing(result.specimen),
            model=source.model,
            validation=source.validation,
            prediction=result.prediction,
            totals=Totals(measured.tissue_mm2, measured.pattern_mm2 if mapped else None, result.map_score, cores),
            warning=result.warning,
            remarks=result.remarks,
            grading=result,
            **fields,
        )

    @classmethod
    def because(cls, error: Exception, key: Key | None = None, model: str = "") -> Self:
        """Refused if a grade would mean nothing, and failed if the file, the model or the computer is at fault."""
        reason: Reason = "other"
        if isinstance(error, PandaError):
            reason, message = error.reason, str(error)
        elif isinstance(error, OSError):
            message = printable(str(error))
        else:
            logging.getLogger(__name__).error("Grading failed", exc_info=error)
            message = printable(f"Grading stopped on an unexpected error ({type(error).__name__}: {error}).")
        return cls(key or Key(), "refused" if isinstance(error, RefusedError) else "failed", reason, message, model)

    @property
    def answer(self) -> GradePrediction | None:
        return self.prediction if self.status == "graded" else None

    @property
    def notes(self) -> tuple[str, ...]:
        outdated = "" if self.is_current else "An earlier version of napari-panda made this result. Grade it again."
        return tuple(filter(None, [self.warning, *self.remarks, outdated]))

    @property
    def is_current(self) -> bool:
        return self.pipeline_version >= PIPELINE_VERSION

    @property
    def is_lasting(self) -> bool:
        """A failure or an unreadable part may be gone on the next try, so it is not stored and replaces nothing."""
        return self.status != "failed" and self.reason != "damaged" and bool(self.key.slide)

    def as_specimen(self, specimen: Specimen) -> Self:
        """As it stands once the user has said what kind of specimen this is."""
        return replace(self, **_standing(specimen)) if self.prediction else self

    def without_maps(self) -> Self:
        return replace(self, grading=None)


def outcome_steps(slide: Slide, model: "Model", **options: Any) -> Iterator[Progress | Outcome]:
    """`grade_steps`, ending in an outcome whatever happens."""
    from napari_panda.grading.pipeline import grade_steps

    key = Key(model_version=model.version)
    try:
        key = Key.of(slide, model.version, options.get("region"))
        for step in grade_steps(slide, model, **options):
            yield step if isinstance(step, Progress) else Outcome.of(step, key.region)
    except Exception as error:
        yield Outcome.because(error, key, model.name)


def outcome_of(slide: Slide, model: "Model", **options: Any) -> Outcome:
    outcome = deque(outcome_steps(slide, model, **options), maxlen=1)[0]
    assert isinstance(outcome, Outcome)
    return outcome


def pixel_wkt(outline: shapely.Geometry, mpp: float | None) -> str:
    """An outline in µm, in full-resolution pixels, where it stays on its tissue when the spacing is corrected."""
    return shapely.to_wkt(shapely.transform(outline, lambda points: points / (mpp or 1)), 2)


def region_name(wkt: str) -> str:
    return hashlib.sha256(wkt.encode()).hexdigest()[:16]


def _standing(specimen: Specimen) -> dict[str, Any]:
    if specimen == "biopsy":
        return {"status": "graded", "reason": None, "message": ""}
    return {"status": "refused", "reason": "not_a_biopsy", "message": NOT_A_BIOPSY}
