"""Grading many slides into one folder of results."""

import json
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from napari_panda.batch.outcome import NoGrade
from napari_panda.errors import UnknownSpacingError
from napari_panda.export.geojson import pattern_geojson
from napari_panda.export.record import RECORD_VERSION, grading_record
from napari_panda.export.table import COLUMNS, graded_row
from napari_panda.files import write_csv, write_text
from napari_panda.grading.pipeline import grade
from napari_panda.grading.result import Grading
from napari_panda.models.model import Model
from napari_panda.slides.finding import image_ids
from napari_panda.slides.slide import open_slide

TABLE = "grades.csv"


def grade_cohort(
    paths: Sequence[Path], model: Model, out: Path, mpp: float | None = None
) -> Generator[tuple[str, Grading | NoGrade], None, None]:
    """Yields each slide's id and outcome once its files are written. However it ends, the table is brought up to date.

    Results that `out` holds for other slides stay, in their files and in the table.
    """
    out.mkdir(parents=True, exist_ok=True)
    rows = _stored_rows(out)
    taken = {Path(row["path"]): name for name, row in rows.items() if Path(row["path"]).exists()}
    try:
        for image_id, path in zip(image_ids(list(paths), taken), paths, strict=True):
            outcome = _grade(path, model, mpp)
            rows[image_id] = _write(out, image_id, path, outcome)
            yield image_id, outcome
    finally:
        write_csv(out / TABLE, COLUMNS, rows.values())


def _grade(path: Path, model: Model, mpp: float | None) -> Grading | NoGrade:
    try:
        with open_slide(path, mpp) as slide:
            return grade(slide, model)
    except UnknownSpacingError as error:
        return NoGrade("refused", f"{error} Use --mpp.")
    except Exception as error:  # one slide must not cost the others
        return NoGrade.because(error)


def _write(out: Path, image_id: str, path: Path, outcome: Grading | NoGrade) -> dict[str, Any]:
    row: dict[str, Any] = {"image_id": image_id, "path": str(path)}
    regions = out / f"{image_id}.geojson"
    if isinstance(outcome, Grading):
        row |= graded_row(outcome)
        details = grading_record(outcome)
        write_text(regions, json.dumps(pattern_geojson(outcome)))
    else:
        row |= {"status": outcome.status, "message": outcome.message}
        details = {}
        regions.unlink(missing_ok=True)
    write_text(out / f"{image_id}.json", json.dumps({"format_version": RECORD_VERSION} | row | details))
    return row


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
