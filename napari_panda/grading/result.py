"""What grading yields. Nothing here needs torch, so results can cross to a process that lacks it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.measurement import Measurement, TissueMap
from napari_panda.grading.pattern_map import following
from napari_panda.grading.tile_scores import TileScores
from napari_panda.models.distributions import expected_grade, grade_range
from napari_panda.tissue.cores import Core, Specimen
from napari_panda.tissue.mask import TissueMask

CLOSE_MARGIN = 0.15
Call = Literal["benign", "indeterminate", "cancer"]
Doubt = Literal["incomplete", "unfamiliar"]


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
    rule_out: float | None = None  # the model's threshold; without one it calls nothing benign
    range_level: float | None = None  # the model's; see distributions.plausibility
    doubt: Doubt | None = None  # what about this tissue keeps cancer from being ruled out, under any calibration
    novelty: float | None = None  # the mean over the tissue
    novelty_limit: float | None = None  # the model's

    def __post_init__(self) -> None:
        """A stored answer may be damaged."""
        sizes = {len(shares) for shares in (self.distribution, self.uncalibrated, *self.members)}
        if self.isup not in range(6) or self.gleason not in (None, *ISUP_OF_SCORE) or sizes != {6}:
            raise ValueError("it is not a grade")

    @property
    def call(self) -> Call:
        """Benign only where cancer is ruled out. Grade 0 is otherwise indeterminate."""
        if self.isup:
            return "cancer"
        ruled_out = self.cancer_probability < (self.rule_out or 0)
        return "benign" if ruled_out and self.familiar and not self.doubt else "indeterminate"

    @property
    def familiar(self) -> bool:
        """Another organ can be a little unlike the training data everywhere, and far from it nowhere."""
        return self.doubt != "unfamiliar" and not (self.novelty_limit and (self.novelty or 0) > self.novelty_limit)

    @property
    def isup_range(self) -> tuple[int, int]:
        """The lowest and the highest grade of the run that holds the true one 90% of the time."""
        return grade_range(self.distribution, self.isup, self.range_level)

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
        rival = max((grade for grade in range(1, 6) if grade != self.isup), key=self.distribution.__getitem__)
        point = self.operating_point
        if abs(self.cancer_probability - point) < CLOSE_MARGIN * 2 * min(point, 1 - point):
            return 0 if self.isup else rival
        return rival if self.isup and self.distribution[self.isup] - self.distribution[rival] < CLOSE_MARGIN else None


@dataclass(frozen=True)
class Progress:
    step: str
    done: float  # 0 to 1
    tiles: TileScores | None = None  # only those just finished
    provisional: GradePrediction | None = None  # from the members that have run so far; never called benign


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
    augmented: bool | None = None  # whether test-time augmentation ran; None if the model has it switched off


@dataclass(frozen=True)
class Grading:
    """`isup`, `gleason` and `distribution` are None for a specimen that is not a needle biopsy."""

    prediction: GradePrediction | None  # on all the tissue, whatever the specimen; None without a slide head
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

    def as_specimen(self, specimen: Specimen) -> Self:
        """A biopsy's map follows its answer. Another specimen has no answer, so its map stands alone."""
        tiles, answer = replace(self.tiles, assigned=None), self.prediction
        if answer and specimen == "biopsy":
            tiles = following(tiles, answer.isup, answer.gleason)
        return replace(self, specimen=specimen, tiles=tiles)

    @cached_property
    def as_other_specimen(self) -> Self:
        """As it stands once the user has corrected the kind of specimen."""
        return self.as_specimen("other" if self.specimen == "biopsy" else "biopsy")

    @cached_property
    def tissue_map(self) -> TissueMap:
        return TissueMap(self.mask, self.tiles, self.cores)

    @cached_property
    def measurement(self) -> Measurement:
        """Of the pattern map, without corrections."""
        return self.tissue_map.measure()

    @property
    def map_score(self) -> str | None:
        """The Gleason rule over the pattern map."""
        return self.measurement.score if self.specimen == "biopsy" and self.tiles.patterns is not None else None
