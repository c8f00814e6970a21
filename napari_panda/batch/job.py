"""Grading one slide of a cohort. This runs in a child process."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_panda.batch.outcome import NoGrade
from napari_panda.errors import ModelError, UnknownSpacingError
from napari_panda.export import wording
from napari_panda.export.geojson import to_geojson
from napari_panda.export.table import result_row
from napari_panda.grading.result import Grading
from napari_panda.review.record import to_record
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import open_slide
from napari_panda.tissue.cores import Specimen


@dataclass(frozen=True)
class Options:
    model: str | None = None
    device: str | None = None
    mpp: float | None = None
    specimen: Specimen | None = None
    report: bool = False


@dataclass(frozen=True)
class Job:
    image_id: str
    path: Path
    options: Options
    model_version: str
    made_from: str  # changes with the slide, the model and the settings


@dataclass(frozen=True)
class Outcome:
    row: dict[str, Any]
    summary: str
    result: dict[str, Any] | None = None
    files: dict[str, str] = field(default_factory=dict)  # text by suffix

    @classmethod
    def without_grade(cls, failure: NoGrade, advice: str = "") -> "Outcome":
        message = failure.message + advice
        return cls({"status": failure.status, "message": message}, f"{failure.status}. {message}")


def grade_job(job: Job) -> Outcome | ModelError:
    """A model that does not load is no fault of the slide's, and ends the run."""
    from napari_panda.grading.pipeline import grade
    from napari_panda.models.model import cached_model

    options = job.options
    try:
        model = cached_model(options.model, options.device)
    except ModelError as error:
        return error
    if model.version != job.model_version:
        return ModelError(f"The model “{model.name}” has changed during the run, or differs on a worker.")
    try:
        with open_slide(job.path, options.mpp) as slide:
            result = grade(slide, model, specimen=options.specimen)
            files = {".geojson": json.dumps(to_geojson(slide.known_mpp, result, {}))}
            if options.report:
                from napari_panda.export.report import slide_report

                files[".html"] = slide_report(SlideReview(slide, result))
    except Exception as error:  # one slide must not cost the others
        return Outcome.without_grade(NoGrade.because(error), " Use --mpp." * isinstance(error, UnknownSpacingError))
    row = result_row(result)
    return Outcome(row, _summary(result) or f"{row['status']}. {row['message']}", to_record(result), files)


def _summary(result: Grading) -> str | None:
    if not (answer := result.answer):
        return None
    grade = f"{wording.headline(answer)}, cancer {wording.percent(answer.cancer_probability)}."
    return " ".join([grade, *wording.cautions(answer), *result.notes])
