"""Grading many slides into one folder of results."""

import hashlib
import json
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from napari_panda.batch.job import Job, Options, Outcome, grade_job
from napari_panda.batch.outcome import NoGrade
from napari_panda.errors import ModelError, PandaError
from napari_panda.export.table import COLUMNS, GRADE_COLUMNS
from napari_panda.files import write_csv, write_text
from napari_panda.models.spec import model_version, read_spec
from napari_panda.models.zoo.catalogue import BUNDLED, installed_models, locate_model
from napari_panda.review.record import RECORD_VERSION
from napari_panda.review.store import link_result
from napari_panda.slides.finding import image_ids
from napari_panda.slides.fingerprint import state_of
from napari_panda.workers.pool import spread

TABLE = "grades.csv"
SUFFIXES = (".geojson", ".html")  # of the files that a slide's JSON marks as ours
TABLE_EVERY_S = 10


class Cohort:
    """Results that the folder holds for other slides stay, in their files and in the table."""

    def __init__(self, paths: Sequence[Path], out: Path, options: Options) -> None:
        folder = locate_model(options.model)
        self.spec, self._out = read_spec(folder), out
        bundled = installed_models()[BUNDLED]  # each worker has its own copy, and other models borrow its map
        options = replace(options, model=BUNDLED if folder == bundled else str(folder.absolute()))
        model = model_version(folder)
        settings = model, model_version(bundled), options.mpp, options.specimen, options.report, version("napari-panda")
        out.mkdir(parents=True, exist_ok=True)
        self._rows = rows = _stored_rows(out)
        taken = {Path(row["path"]): name for name, row in rows.items() if Path(row["path"]).exists()}
        self._ids = image_ids(list(paths), taken)
        _refuse_to_replace_others(out, [name for name in self._ids if name not in rows])
        jobs = [
            Job(name, path, options, model, _made_from(path, settings))
            for name, path in zip(self._ids, paths, strict=True)
        ]
        self.waiting = [job for job in jobs if not self._is_done(job)]

    @property
    def graded(self) -> int:
        return sum(self._rows.get(name, {}).get("status") == "graded" for name in self._ids)

    def grade(self, scheduler: str | None = None) -> Generator[str, None, None]:
        """Yields a line on each slide once its files are written. However it ends, the table is brought up to date."""
        due = time.monotonic() + TABLE_EVERY_S
        try:
            with closing(spread(grade_job, self.waiting, scheduler=scheduler)) as finished:
                for job, outcome in finished:
                    if isinstance(outcome, ModelError):
                        raise outcome
                    outcome = Outcome.without_grade(outcome) if isinstance(outcome, NoGrade) else outcome
                    self._keep(job, outcome)
                    if time.monotonic() > due:
                        with suppress(PermissionError):  # on Windows, while a spreadsheet has it open
                            self._write_table()
                        due = time.monotonic() + TABLE_EVERY_S
                    yield f"{job.image_id}: {outcome.summary}"
        finally:
            self._write_table()

    def _is_done(self, job: Job) -> bool:
        """A failure is tried again, since its cause may have passed."""
        row = self._rows.get(job.image_id, {})
        same = (row.get("made_from"), row.get("path")) == (job.made_from, str(job.path))
        return same and row["status"] != "failed" and all(self._file(job, suffix).exists() for suffix in row["files"])

    def _keep(self, job: Job, outcome: Outcome) -> None:
        """In an order that a kill may cut anywhere: no file ever describes another result than the JSON's."""
        row = {"image_id": job.image_id, "path": str(job.path)} | outcome.row
        row |= {"made_from": job.made_from, "files": list(outcome.files)}
        for suffix in SUFFIXES:
            self._file(job, suffix).unlink(missing_ok=True)
        record = {"format_version": RECORD_VERSION} | row | ({"result": outcome.result} if outcome.result else {})
        write_text(self._file(job, ".json"), json.dumps(record))
        self._rows[job.image_id] = row
        if outcome.result:
            link_result(row["fingerprint"], self._file(job, ".json"))
        for suffix, text in outcome.files.items():
            write_text(self._file(job, suffix), text)

    def _file(self, job: Job, suffix: str) -> Path:
        return self._out / f"{job.image_id}{suffix}"

    def _write_table(self) -> None:
        """Earlier slides first, and then these in their order, however they finished."""
        place = {name: number for number, name in enumerate(self._ids)}
        write_csv(self._out / TABLE, COLUMNS, sorted(self._rows.values(), key=lambda r: place.get(r["image_id"], -1)))


def _made_from(path: Path, settings: object) -> str:
    try:
        return hashlib.sha256(repr((state_of(path), settings)).encode()).hexdigest()[:16]
    except OSError:  # grading will say why
        return ""


def _refuse_to_replace_others(out: Path, new_ids: list[str]) -> None:
    """Such as a slide's annotations from QuPath, or a table of labels."""
    others = [path for name in new_ids for suffix in (".json", *SUFFIXES) if (path := out / f"{name}{suffix}").exists()]
    if (out / TABLE).exists() and not (out / TABLE).read_bytes().startswith(",".join(GRADE_COLUMNS).encode()):
        others.append(out / TABLE)
    if others:
        raise PandaError(
            f"{others[0]} is damaged, or not a result of this command, and would be replaced. "
            "Move it, or choose another --out."
        )


def _stored_rows(out: Path) -> dict[str, dict[str, Any]]:
    rows = {}
    for path in sorted(out.rglob("*.json")):
        try:
            record = json.loads(path.read_bytes())
            if out / f"{record['image_id']}.json" == path and record["status"] and record["path"]:
                rows[record["image_id"]] = {name: record.get(name) for name in (*COLUMNS, "made_from", "files")}
        except (OSError, ValueError, KeyError, TypeError):
            continue  # not one of ours
    return rows
