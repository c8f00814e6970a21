"""Grading many slides into one folder of results."""

import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_panda.batch.outcome import NoGrade
from napari_panda.errors import PandaError, UnknownSpacingError
from napari_panda.export.geojson import to_geojson
from napari_panda.export.report import slide_report
from napari_panda.export.table import COLUMNS, GRADE_COLUMNS, result_row
from napari_panda.files import write_csv, write_text
from napari_panda.grading.pipeline import grade
from napari_panda.grading.result import Grading
from napari_panda.models.model import Model
from napari_panda.review.record import RECORD_VERSION, to_record
from napari_panda.review.slide_review import SlideReview
from napari_panda.review.store import link_result
from napari_panda.slides.finding import image_ids
from napari_panda.slides.slide import open_slide
from napari_panda.tissue.cores import Specimen

TABLE = "grades.csv"
SUFFIXES = (".json", ".geojson", ".html")  # the first marks the others as ours


@dataclass(frozen=True)
class Options:
    mpp: float | None = None
    specimen: Specimen | None = None
    report: bool = False


def grade_cohort(
    paths: Sequence[Path], model: Model, out: Path, options: Options
) -> Generator[tuple[dict[str, Any], Grading | None], None, None]:
    """Yields each slide's row and result once its files are written. However it ends, the table is brought up to date.

    Results that `out` holds for other slides stay, in their files and in the table.
    """
    out.mkdir(parents=True, exist_ok=True)
    rows = _stored_rows(out)
    taken = {Path(row["path"]): name for name, row in rows.items() if Path(row["path"]).exists()}
    ids = image_ids(list(paths), taken)
    _refuse_to_replace_others(out, [name for name in ids if name not in rows])
    try:
        for image_id, path in zip(ids, paths, strict=True):
            row, result, files = _grade(path, model, options)
            rows[image_id] = row = {"image_id": image_id, "path": str(path)} | row
            record = {"format_version": RECORD_VERSION} | row | ({"result": to_record(result)} if result else {})
            files[".json"] = json.dumps(record)
            for suffix in SUFFIXES:
                if suffix in files:
                    write_text(out / f"{image_id}{suffix}", files[suffix])
                else:  # it would describe the result that this one replaces
                    (out / f"{image_id}{suffix}").unlink(missing_ok=True)
            if result:
                link_result(result.provenance.slide, out / f"{image_id}.json")
            yield row, result
    finally:
        write_csv(out / TABLE, COLUMNS, rows.values())


def _grade(path: Path, model: Model, options: Options) -> tuple[dict[str, Any], Grading | None, dict[str, str]]:
    """The row, the result, and the other files' text by suffix."""
    try:
        with open_slide(path, options.mpp) as slide:
            result = grade(slide, model, specimen=options.specimen)
            files = {".geojson": json.dumps(to_geojson(slide.known_mpp, result, {}))}
            if options.report:
                files[".html"] = slide_report(SlideReview(slide, result))
        return result_row(result), result, files
    except Exception as error:  # one slide must not cost the others
        failure = NoGrade.because(error)
        advice = " Use --mpp." * isinstance(error, UnknownSpacingError)
        return {"status": failure.status, "message": failure.message + advice}, None, {}


def _refuse_to_replace_others(out: Path, new_ids: list[str]) -> None:
    """Such as a slide's annotations from QuPath, or a table of labels."""
    others = [path for name in new_ids for suffix in SUFFIXES if (path := out / f"{name}{suffix}").exists()]
    if (out / TABLE).exists() and not (out / TABLE).read_bytes().startswith(",".join(GRADE_COLUMNS).encode()):
        others.append(out / TABLE)
    if others:
        raise PandaError(f"{others[0]} is not a result of this command, and would be replaced. Choose another --out.")


def _stored_rows(out: Path) -> dict[str, dict[str, Any]]:
    rows = {}
    for path in sorted(out.rglob("*.json")):
        try:
            record = json.loads(path.read_bytes())
            if out / f"{record['image_id']}.json" == path and record["status"] and record["path"]:
                rows[record["image_id"]] = {name: record.get(name) for name in COLUMNS}
        except (OSError, ValueError, KeyError, TypeError):
            continue  # not one of ours
    return rows
