"""What grading yields. Nothing here needs torch, so results can cross to a process that lacks it."""

from dataclasses import dataclass
from functools import cached_property

from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.measurement import Measurement, TissueMap
from napari_panda.grading.tile_scores import TileScores
from napari_panda.models.distributions import expected_grade
from napari_panda.tissue.cores import Core, Specimen
from napari_panda.tissue.mask import TissueMask

CLOSE_MARGIN = 0.15


@dataclass(frozen=True)
class Progress:
    step: str
    done: float  # 0 to 1
    tiles: TileScores | None = None  # only those just finished


@dataclass(frozen=True)
class GradePrediction:
    """The slide head's grade for some tissue: a slide, a core or a region."""

    isup: int
    gleason: str | None  # "3+4"; "0+0" for benign; None where the model cannot tell
    distribution: tuple[float, ...]  # of ISUP 0–5
    uncalibrated: tuple[float, ...]
    members: tuple[tuple[float, ...], ...]  # each member's own distribution
    curve: tuple[float, ...] | None  # the mean LDL output, over bins that run from ISUP 0 to 5
    published_grade: int  # decoded as in the papers, for reproducing their tables
    tissue_seen: float  # the share of the tissue that the grade rests on
    operating_point: float

    def __post_init__(self) -> None:
        """A stored answer may be damaged."""
        sizes = {len(shares) for shares in (self.distribution, self.uncalibrated, *self.members)}
        if self.isup not in range(6) or self.gleason not in (None, *ISUP_OF_SCORE) or sizes != {6}:
            raise ValueError("it is not a grade")

    @property
    def cancer_probability(self) -> float:
        return sum(self.distribution[1:])

    @property
    def significant_probability(self) -> float:
        """Of ISUP 2 or more."""
        return sum(self.distribution[2:])

    @property
    def expected_grade(self) -> float:
        return float(expected_grade(self.distribution))

    @property
    def close_call(self) -> int | None:
        """The grade that was nearly chosen instead, if there is one."""
        best, second, *_ = sorted(range(1, 6), key=lambda grade: -self.distribution[grade])
        point = self.operating_point
        if abs(self.cancer_probability - point) < CLOSE_MARGIN * 2 * min(point, 1 - point):
            return 0 if self.isup else best
        return second if self.isup and self.distribution[best] - self.distribution[second] < CLOSE_MARGIN else None


@dataclass(frozen=True)
class Provenance:
    slide: str  # its fingerprint
    mpp: float
    mpp_given: bool  # by the user, in place of the file's
    model: str
    model_version: str
    validation: str
    calibrated: bool
    pattern_model: str | None  # which model drew the pattern map
    trained_on_slide: bool
    device: str
    specimen_given: bool = False  # by the user, in place of what the tissue's shape suggests


@dataclass(frozen=True)
class Grading:
    """`isup`, `gleason` and `distribution` are None for a specimen that is not a needle biopsy."""

    prediction: (
        GradePrediction | None
    )  # on all the tissue, whatever the specimen; None for a model without a slide head
    specimen: Specimen
    tiles: TileScores
    cores: tuple[Core, ...]
    core_answers: tuple[GradePrediction | None, ...]
    mask: TissueMask
    remarks: tuple[str, ...]
    provenance: Provenance
    warning: str = ""  # that tissue which was left out could change the grade

    @property
    def notes(self) -> tuple[str, ...]:
        """The warning, if there is one, and the remarks."""
        return (self.warning, *self.remarks) if self.warning else self.remarks

    @property
    def answer(self) -> GradePrediction | None:
        return self.prediction if self.specimen == "biopsy" else None

    @property
    def isup(self) -> int | None:
        return self.answer.isup if self.answer else None

    @property
    def gleason(self) -> str | None:
        return self.answer.gleason if self.answer else None

    @property
    def distribution(self) -> tuple[float, ...] | None:
        return self.answer.distribution if self.answer else None

    @cached_property
    def tissue_map(self) -> TissueMap:
        return TissueMap(self.mask, self.tiles, self.cores)

    @cached_property
    def measurement(self) -> Measurement:
        """Of the pattern map, without corrections."""
        return self.tissue_map.measure()

    @property
    def map_score(self) -> str | None:
        """The Gleason rule over the pattern map, which can differ from the slide head's `gleason`."""
        return self.measurement.score if self.specimen == "biopsy" and self.tiles.patterns is not None else None
