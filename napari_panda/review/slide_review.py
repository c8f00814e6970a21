"""One slide with the model's result and the pathologist's work on it. Geometry is in µm."""

import os
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Any, Self

import shapely
from pydantic import ValidationError

from napari_panda.errors import RefusedError, ReviewError
from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.measurement import Correction, Finding, Measurement, TissueMap
from napari_panda.grading.result import GradePrediction, Grading
from napari_panda.models.spec import describe
from napari_panda.models.zoo.catalogue import ModelSource, version_of
from napari_panda.results.outcome import Key, Outcome, pixel_wkt, region_name
from napari_panda.review.entries import (
    CoreMark,
    Cores,
    Draft,
    Drawing,
    Entry,
    Region,
    Roi,
    Ruler,
    SignedOn,
    Spacing,
    SpecimenChoice,
    Value,
    Verdict,
)
from napari_panda.review.journal import Journal
from napari_panda.review.review_store import ReviewStore
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_results import SlideResults
from napari_panda.review.version_1 import take_over
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.tissue.cores import Core, Specimen, find_cores
from napari_panda.tissue.outline import stored_area, tissue_pieces


class SlideReview:
    """Methods that change it save at once, and raise ReviewError if they cannot."""

    def __init__(self, slide: Slide, journal: Journal, results: SlideResults, store: ReviewStore | None = None) -> None:
        self._opened, self.journal, self.results, self.store = slide, journal, results, store
        self._found: tuple[object, list[Core], TissueMap] | None = None
        self._measured: tuple[object, Measurement] | None = None
        self.slide = slide
        self._settle_spacing()

    @classmethod
    def stored(cls, slide: Slide, chosen_model: Callable[[], str | None] = version_of) -> Self:
        """With whatever is stored for the slide. `chosen_model` gives the version whose results are preferred."""
        store = ReviewStore(slide.path, slide.fingerprint)
        store.mend_permissions()
        return cls(slide, Journal(store, take_over(slide, store)), SlideResults(store, chosen_model), store)

    @classmethod
    def of_outcome(cls, slide: Slide, outcome: Outcome | None, entries: dict[str, Entry] | None = None) -> Self:
        """With nothing but this outcome and these entries. It cannot be changed."""
        results = SlideResults(None, lambda: None)
        results.picked = outcome
        return cls(slide, Journal(None, entries), results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.slide.close()

    # Saving

    @property
    def warnings(self) -> list[str]:
        return self.store.warnings if self.store else []

    @property
    def is_unsaved(self) -> bool:
        return self.journal.unsaved or bool(self.store and self.store.unsaved)

    def save(self) -> None:
        """Try again for whatever could not be saved."""
        self.journal.save()
        for outcome in list(self.store.unsaved) if self.store else []:
            self.results.add(outcome)

    def reload(self) -> bool:
        """Take in what other windows and `napari-panda grade` have saved. Returns whether there was anything."""
        if self.store:
            take_over(self._opened, self.store)
        if changed := self.journal.reload() | self.results.reload():
            self._settle_spacing()
        return changed

    # The spacing

    def set_spacing(self, mpp: float | None) -> None:
        self._opened.with_spacing(mpp)  # refuses an impossible one
        self._opened, self.results.picked, self.results.setback = self._opened.with_spacing(None), None, None
        try:
            self.journal.change({"spacing": Spacing(mpp=mpp)}, undoable=False)
        finally:
            self._settle_spacing()

    def _settle_spacing(self) -> None:
        """A typed spacing holds. A result's own only fills in for a file that states none, or while it is picked."""
        slide, typed, picked = self._opened, self.journal.get("spacing", Spacing), self.results.picked
        if picked:
            mpp = None if picked.key.mpp == slide.stated_mpp else picked.key.mpp
        elif slide.mpp_override or typed or slide.stated_mpp:
            mpp = slide.mpp_override or (typed.mpp if typed else None)
        else:
            used = [verdict.signed_on.mpp for verdict in self.verdicts if verdict.signed_on]
            mpp = next(filter(None, [*used, *(outcome.key.mpp for outcome in self.results.all())]), None)
        if mpp != self.slide.mpp_override:
            self.slide = slide.with_spacing(mpp)

    # The model's side

    @property
    def outcome(self) -> Outcome | None:
        """The chosen model's at the slide's spacing, or else another's. See `pick`."""
        outcome = self.results.current(self.slide.mpp)
        return outcome.as_specimen(self.specimen) if outcome else None

    @property
    def result(self) -> Grading | None:
        outcome = self.results.current(self.slide.mpp)
        result, choice = outcome.grading if outcome else None, self.journal.get("specimen", SpecimenChoice)
        return result.as_other_specimen if result and choice and choice.specimen != result.specimen else result

    def pick(self, outcome: Outcome | None) -> None:
        """Show another of `results`, at its own spacing. None returns to the usual one. Nothing is saved."""
        self.results.picked = outcome
        self._settle_spacing()

    def add_outcome(self, outcome: Outcome, packed: bytes | None = None) -> None:
        if outcome.key.slide not in ("", self.slide.fingerprint):
            raise RefusedError(f"That result is not from {self.slide.path.name} as it was opened. Open it again.")
        if not outcome.key.region:
            self.pick(None)
        self.results.add(outcome, packed)

    @property
    def answer(self) -> GradePrediction | None:
        """The slide's grade, which only a needle biopsy has."""
        return self.outcome.answer if self.outcome else None

    @property
    def disagrees(self) -> bool:
        """Whether the map gives another grade, as in results of 0.1.0 or on tissue too small to hold two patterns."""
        score = self.result.map_score if self.result else None
        return bool(self.answer and score and ISUP_OF_SCORE[score] != self.answer.isup)

    def region_outcome(self, outline: shapely.Geometry) -> Outcome | None:
        """Of an ROI or an edited core."""
        return self.results.usual(self.slide.mpp, region_name(self._wkt(outline)))

    def core_answer(self, core: Core) -> GradePrediction | None:
        """None for a core that this result's model has not graded yet."""
        if not self.result:
            return None
        for found, answer in zip(self.result.cores, self.result.core_answers, strict=True):
            if answer and found.outline.equals_exact(core.outline, 0.5):
                return answer
        key = Key.of(self.slide, self.result.provenance.model_version, core.outline)
        return next((outcome.answer for outcome in self.results.all(key.region) if outcome.key == key), None)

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
        state = self.specimen, stored, id(self.result)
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
        drawn = sorted(self.journal.all(Region).items(), key=lambda item: (item[1].layer, item[0]))
        return {key: (region.finding, self._shape(region.outline)) for key, region in drawn}

    def shapes(self, kind: type[Ruler | Roi]) -> dict[str, shapely.Geometry]:
        return {key: self._shape(value.outline) for key, value in self.journal.all(kind).items()}

    def add_regions(self, regions: dict[str, Correction], reviewer: Reviewer) -> None:
        """As one step to undo. A known id replaces its region."""
        now, stamp = datetime.now().astimezone(), self.journal.next_stamp()
        self.journal.change(
            {
                key: Region(finding=finding, outline=self._wkt(outline), reviewer=reviewer.name, drawn=now, layer=layer)
                for layer, (key, (finding, outline)) in enumerate(regions.items(), stamp)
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
        latest: dict[str, Verdict] = {}
        for verdict in reversed(self.journal.all(Verdict).values()):
            latest.setdefault(verdict.reviewer.casefold(), verdict)
        return list(latest.values())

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
        """`finding` is a Gleason score such as "3+4", "0+0" for benign, or one of UNGRADED_VERDICTS."""
        hidden = self.hidden_from(reviewer)
        shown = None if hidden else self.results.current(self.slide.mpp)
        try:
            verdict = Verdict(
                finding=finding,
                comment=comment,
                reviewer=reviewer.name,
                time=datetime.now().astimezone(),
                blind=hidden and not reviewer.has_seen(self.slide.fingerprint),
                signed_on=self._signed_on(shown),
            )
        except ValidationError as error:
            raise ReviewError(f"This cannot be signed: {describe(error)}.") from error
        self.journal.change({new_key(): verdict, _draft_key(reviewer): None}, undoable=False)
        if shown and self.store:  # it may have come from `napari-panda grade`, and colleagues need it too
            self.store.share_outcome(shown)

    def changed_since(self, verdict: Verdict) -> bool:
        """Whether the result or the drawings differ from those that it was signed on."""
        then = verdict.signed_on
        return bool(then and then != self._signed_on(self.results.usual(self.slide.mpp) if then.result else None))

    def as_signed(self, verdict: Verdict) -> "SlideReview | None":
        """The result and the drawings that a verdict was signed on. None for a verdict of release 0.1.0."""
        if not (signed_on := verdict.signed_on):
            return None
        values: dict[str, Value] = {**signed_on.drawings, "verdict": verdict}
        entries = {key: Entry(written_ns=0, value=value) for key, value in values.items()}
        slide = self._opened.with_spacing(None if signed_on.mpp == self._opened.stated_mpp else signed_on.mpp)
        return SlideReview.of_outcome(slide, self.results.by_id(signed_on.result), entries)

    def _signed_on(self, outcome: Outcome | None) -> SignedOn:
        drawings: dict[str, Any] = {key: entry.value for key, entry in self.journal.entries(Drawing).items()}
        return SignedOn(result=outcome.id if outcome else None, mpp=self.slide.mpp, drawings=drawings)

    def _wkt(self, outline: shapely.Geometry) -> str:
        return pixel_wkt(outline, self.slide.mpp)

    def _shape(self, wkt: str) -> shapely.Geometry:
        return _shape(wkt, self.slide.mpp or 1)


def open_review(path: str | os.PathLike[str], model: ModelSource = None) -> SlideReview:
    """A slide with whatever is stored for it. Of several models' results, those of `model` or the default one show."""
    return SlideReview.stored(open_slide(path), cache(partial(version_of, model)))


@lru_cache(maxsize=1024)
def _shape(wkt: str, mpp: float) -> shapely.Geometry:
    shape = shapely.from_wkt(wkt) if wkt.startswith("LINESTRING") else stored_area(wkt)
    return shapely.transform(shape, lambda points: points * mpp)


def new_key() -> str:
    return str(uuid.uuid4())


def _draft_key(reviewer: Reviewer) -> str:
    return f"draft-{reviewer.name.casefold()}"
