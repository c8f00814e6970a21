"""One slide with the model's result and the pathologist's work on it. Geometry is in µm."""

import hashlib
import os
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Self

import shapely

from napari_panda.errors import RefusedError
from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.measurement import Correction, Finding, Measurement, TissueMap
from napari_panda.grading.result import GradePrediction, Grading
from napari_panda.review.entries import (
    AreaGrade,
    CoreMark,
    Cores,
    Draft,
    Region,
    Roi,
    Ruler,
    Spacing,
    SpecimenChoice,
    Verdict,
)
from napari_panda.review.journal import Journal
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.store import Store
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.tissue.cores import Core, Specimen, find_cores
from napari_panda.tissue.outline import tissue_pieces

MOMENT = timedelta(microseconds=1)


class SlideReview:
    """Methods that change it save at once, and raise ReviewError if they cannot."""

    def __init__(self, slide: Slide, result: Grading | None = None) -> None:
        """A `result` is used in place of the stored one, and is not stored."""
        self._store = Store(slide)
        self.warnings = self._store.warnings
        self.journal = Journal(self._store)
        self._result = result or self._store.load_result()
        self.slide = slide
        self._found: tuple[object, list[Core], TissueMap] | None = None
        self._measured: tuple[object, Measurement] | None = None
        if slide.mpp_override is None and not result:  # a spacing that was typed before still holds
            if spacing := self.journal.get("spacing", Spacing):
                self.slide = slide.with_spacing(spacing.mpp)
            elif self._result and self._result.provenance.mpp_given:
                self.slide = slide.with_spacing(self._result.provenance.mpp)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.slide.close()

    def set_spacing(self, mpp: float | None) -> None:
        self.slide = self.slide.with_spacing(mpp)
        self.journal.change({"spacing": Spacing(mpp=mpp)}, undoable=False)

    # The model's side

    @property
    def result(self) -> Grading | None:
        """Only a result at the slide's present spacing."""
        return self._result if self._result and self._result.provenance.mpp == self.slide.mpp else None

    def set_result(self, result: Grading) -> None:
        if result.provenance.slide != self.slide.fingerprint:
            raise RefusedError(f"That result is not from {self.slide.path.name} as it was opened. Open it again.")
        self._result, self._found = result, None
        self._store.save_result(result)

    @property
    def answer(self) -> GradePrediction | None:
        """The slide's grade, which only a needle biopsy has."""
        return self.result.prediction if self.result and self.specimen == "biopsy" else None

    @property
    def disagrees(self) -> bool:
        """Whether the slide head and the model's own pattern map give different grades."""
        score = self.result.map_score if self.result else None
        return bool(self.answer and score and ISUP_OF_SCORE[score] != self.answer.isup)

    def area_grade(self, outline: shapely.Geometry) -> AreaGrade | None:
        stored = self.journal.get(self._area_key(outline), AreaGrade)
        return stored if stored and stored.mpp == self.slide.mpp else None

    def set_area_grade(self, outline: shapely.Geometry, result: Grading) -> None:
        source = result.provenance
        grade = AreaGrade(
            answer=result.prediction,
            map_score=result.map_score,
            model=source.model,
            model_version=source.model_version,
            validation=source.validation,
            mpp=source.mpp,
            warning=result.warning,
        )
        self.journal.change({self._area_key(outline): grade}, undoable=False)

    def core_answer(self, core: Core) -> GradePrediction | None:
        """None for a core that this result's model has not graded yet."""
        if not self.result:
            return None
        for found, answer in zip(self.result.cores, self.result.core_answers, strict=True):
            if answer and found.outline.equals_exact(core.outline, 0.5):
                return answer
        stored = self.area_grade(core.outline)
        return stored.answer if stored and stored.model_version == self.result.provenance.model_version else None

    # Cores and measurements

    @property
    def specimen(self) -> Specimen:
        choice = self.journal.get("specimen", SpecimenChoice)
        return choice.specimen if choice else self.result.specimen if self.result else "biopsy"

    def set_specimen(self, specimen: Specimen) -> None:
        self.journal.change({"specimen": SpecimenChoice(specimen=specimen)})

    @property
    def cores(self) -> list[Core]:
        return self._tissue()[0] if self.result else []

    @property
    def cores_confirmed(self) -> bool:
        stored = self.journal.get("cores", Cores)
        return bool(stored and stored.confirmed)

    def set_cores(self, cores: Sequence[Core], confirmed: bool = False) -> None:
        marks = tuple(
            CoreMark(outline=self._wkt(c.outline), site=c.site, excluded=c.excluded, level_group=c.level_group)
            for c in cores
        )
        self.journal.change({"cores": Cores(cores=marks, confirmed=confirmed)})

    @property
    def measurement(self) -> Measurement | None:
        """With the pathologist's corrections."""
        if not self.result or self.result.tiles.patterns is None:
            return None
        tissue_map = self._tissue()[1]
        state = tissue_map, self.journal.all(Region)
        if not self._measured or self._measured[0] != state:
            self._measured = state, tissue_map.measure(list(self.regions.values()))
        return self._measured[1]

    def _tissue(self) -> tuple[list[Core], TissueMap]:
        assert self.result
        stored = self.journal.get("cores", Cores)
        state = self.specimen, stored
        if not self._found or self._found[0] != state:
            if self.specimen != "biopsy":
                cores = []
            elif stored:
                cores = [Core(self._shape(c.outline), c.site, c.excluded, c.level_group) for c in stored.cores]
            else:
                cores = list(self.result.cores) or find_cores(tissue_pieces(self.result.mask))
            as_found = cores == list(self.result.cores)
            tissue_map = self.result.tissue_map if as_found else TissueMap(self.result.mask, self.result.tiles, cores)
            self._found = state, cores, tissue_map
        return self._found[1:]

    # Drawings

    @property
    def regions(self) -> dict[str, Correction]:
        """By id, the lowest first."""
        drawn = sorted(self.journal.all(Region).items(), key=lambda item: item[1].drawn)
        return {key: (region.finding, self._shape(region.outline)) for key, region in drawn}

    def shapes(self, kind: type[Ruler | Roi]) -> dict[str, shapely.Geometry]:
        return {key: self._shape(value.outline) for key, value in self.journal.all(kind).items()}

    def add_regions(self, regions: dict[str, Correction], reviewer: Reviewer) -> None:
        """As one step to undo. A known id replaces its region."""
        now = datetime.now().astimezone()
        self.journal.change(
            {
                key: Region(
                    finding=finding, outline=self._wkt(outline), reviewer=reviewer.name, drawn=now + step * MOMENT
                )
                for step, (key, (finding, outline)) in enumerate(regions.items())
            }
        )

    def add_region(self, finding: Finding, outline: shapely.Geometry, reviewer: Reviewer) -> None:
        self.add_regions({new_key(): (finding, outline)}, reviewer)

    def add_shape(self, kind: type[Ruler | Roi], outline: shapely.Geometry) -> str:
        self.journal.change({(key := new_key()): kind(outline=self._wkt(outline))})
        return key

    def erase(self, key: str) -> None:
        self.journal.change({key: None})

    # Verdicts

    @property
    def verdicts(self) -> list[Verdict]:
        """Each reviewer's latest, the newest first. Earlier ones stay in the file."""
        signed = sorted(self.journal.all(Verdict).values(), key=lambda verdict: verdict.time)
        latest = {verdict.reviewer.casefold(): verdict for verdict in signed}
        return sorted(latest.values(), key=lambda verdict: verdict.time, reverse=True)

    def verdict_of(self, reviewer: Reviewer) -> Verdict | None:
        return next((v for v in self.verdicts if v.reviewer.casefold() == reviewer.name.casefold()), None)

    def hidden_from(self, reviewer: Reviewer) -> bool:
        """In blind mode, predictions and colleagues' verdicts wait for the reviewer's own verdict."""
        return reviewer.blind and self.verdict_of(reviewer) is None

    def comment_of(self, reviewer: Reviewer) -> str:
        latest = self.journal.get(_draft_key(reviewer), Draft) or self.verdict_of(reviewer)
        return latest.comment if latest else ""

    def set_comment(self, comment: str, reviewer: Reviewer) -> None:
        self.journal.change({_draft_key(reviewer): Draft(comment=comment)}, undoable=False)

    def sign(self, finding: str, reviewer: Reviewer, comment: str = "") -> None:
        blind = self.hidden_from(reviewer) and not reviewer.has_seen(self.slide.fingerprint)
        time = max([datetime.now().astimezone(), *(verdict.time + MOMENT for verdict in self.verdicts)])
        verdict = Verdict(finding=finding, comment=comment, reviewer=reviewer.name, time=time, blind=blind)
        self.journal.change({new_key(): verdict, _draft_key(reviewer): None}, undoable=False)

    def _wkt(self, outline: shapely.Geometry) -> str:
        return shapely.to_wkt(shapely.transform(outline, lambda points: points / (self.slide.mpp or 1)), 2)

    def _shape(self, wkt: str) -> shapely.Geometry:
        return shapely.transform(shapely.from_wkt(wkt), lambda points: points * (self.slide.mpp or 1))

    def _area_key(self, outline: shapely.Geometry) -> str:
        return "grade-" + hashlib.sha256(self._wkt(outline).encode()).hexdigest()[:16]


def open_review(path: str | os.PathLike[str]) -> SlideReview:
    """A slide with whatever is stored for it."""
    return SlideReview(open_slide(path))


def new_key() -> str:
    return str(uuid.uuid4())


def _draft_key(reviewer: Reviewer) -> str:
    return f"draft-{reviewer.name.casefold()}"
