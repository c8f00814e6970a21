"""Grading one slide of a cohort. This runs in a child process."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_panda.errors import ModelError
from napari_panda.export.geojson import to_geojson
from napari_panda.results.outcome import Key, Outcome, outcome_of
from napari_panda.results.serialiser import header_of, pack
from napari_panda.results.store import ResultStore
from napari_panda.review.review_store import ReviewStore
from napari_panda.review.slide_review import SlideReview
from napari_panda.review.version_1 import take_over
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.tissue.cores import Specimen


@dataclass(frozen=True)
class Options:
    model: str | None = None
    device: str | None = None
    mpp: float | None = None  # for every slide
    specimen: Specimen | None = None
    report: bool = False
    default_mpp: float | None = None  # for slides that have none


@dataclass(frozen=True)
class Job:
    image_id: str
    path: Path
    options: Options
    model_version: str
    store: Path  # which may hold its outcome already
    made_from: str  # changes with the slide's files, the model and the options


@dataclass(frozen=True)
class Delivery:
    """An outcome, with all that is to be written for it. Only the command's own process writes."""

    outcome: Outcome  # without its maps
    header: dict[str, Any]
    packed: bytes | None = None
    files: dict[str, str] = field(default_factory=dict)  # text by suffix
    fingerprints: tuple[str, ...] = ()
    typed_mpp: float | None = None  # in the viewer

    @classmethod
    def of(cls, outcome: Outcome, **more: Any) -> "Delivery":
        return cls(outcome.without_maps(), header_of(outcome), pack(outcome) if outcome.is_lasting else None, **more)


def grade_job(job: Job) -> Delivery | ModelError:
    """A model that does not load is no fault of the slide's, and ends the run."""
    options = job.options
    try:
        with open_slide(job.path) as opened:
            reviews = ReviewStore(opened.path, opened.fingerprint)
            take_over(opened, reviews)
            typed = reviews.typed_spacing()
            slide = opened.with_spacing(options.mpp or typed or (None if opened.stated_mpp else options.default_mpp))
            outcome = _stored(job, slide) or _graded(job, slide)
            files = _exports(slide, outcome, options.report) if outcome.grading else {}
            return Delivery.of(outcome, files=files, fingerprints=slide.fingerprints, typed_mpp=typed)
    except ModelError as error:
        return error
    except Exception as error:  # one slide must not cost the others
        return Delivery.of(Outcome.because(error, Key(model_version=job.model_version)))


def _stored(job: Job, slide: Slide) -> Outcome | None:
    """So that a slide that was moved, or a return to an earlier model, needs no new grading."""
    outcome = ResultStore(job.store).find(Key.of(slide, job.model_version))
    if not (outcome and outcome.grading):
        return None
    given = outcome.grading.specimen if outcome.grading.provenance.specimen_given else None
    return outcome if given == job.options.specimen else None


def _graded(job: Job, slide: Slide) -> Outcome:
    from napari_panda.models.model import cached_model

    model = cached_model(job.options.model, job.options.device)
    if model.version != job.model_version:
        raise ModelError(f"The model “{model.name}” has changed during the run, or differs on a worker.")
    return outcome_of(slide, model, specimen=job.options.specimen)


def _exports(slide: Slide, outcome: Outcome, report: bool) -> dict[str, str]:
    """Of the model's result alone, whatever reviews the slide has."""
    files = {".geojson": json.dumps(to_geojson(slide.known_mpp, outcome.grading, {}))}
    if report:
        from napari_panda.export.report import slide_report

        files[".html"] = slide_report(SlideReview.of_outcome(slide, outcome))
    return files
