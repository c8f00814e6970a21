"""Grading many slides into one folder of results, resumably."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from napari_panda.batch.job import Delivery, Job, Options, grade_job
from napari_panda.batch.out_folder import OutFolder, is_lasting
from napari_panda.errors import ModelError
from napari_panda.export import wording
from napari_panda.models.spec import model_version, read_spec
from napari_panda.models.zoo.catalogue import BUNDLED, installed_models, locate_model
from napari_panda.results.outcome import PIPELINE_VERSION, Outcome
from napari_panda.review.review_store import ReviewStore
from napari_panda.slides.identity import state_of
from napari_panda.workers.pool import spread

TABLE_EVERY_S = 10


class Cohort:
    """Results that the folder holds for other slides stay, in their files and in the table."""

    def __init__(self, paths: Sequence[Path], out: Path, options: Options) -> None:
        folder = locate_model(options.model)
        self.spec, self._out = read_spec(folder), OutFolder(out)
        bundled = installed_models()[BUNDLED]  # each worker has its own copy
        options = replace(options, model=BUNDLED if folder == bundled else str(folder.absolute()))
        model = model_version(folder)
        settings = model, replace(options, model=None, device=None), PIPELINE_VERSION
        self._ids = dict(zip(paths, self._out.name(paths), strict=True))
        jobs = [
            Job(name, path, options, model, self._out.store.folder.absolute(), _made_from(path, settings))
            for path, name in self._ids.items()
        ]
        self.waiting = [job for job in jobs if not self._is_done(job)]
        self._unfinished = {job.path for job in self.waiting}

    @property
    def graded(self) -> int:
        """A row that only stands because its slide was out of reach does not count."""
        names = [name for path, name in self._ids.items() if path not in self._unfinished]
        return sum(self._out.rows[name]["status"] == "graded" for name in names)

    def grade(self, scheduler: str | None = None) -> Generator[str, None, None]:
        """Yields a line on each slide once its files are written. However it ends, the table is brought up to date."""
        due = time.monotonic() + TABLE_EVERY_S
        try:
            with closing(spread(grade_job, self.waiting, scheduler=scheduler)) as finished:
                for job, reply in finished:
                    if isinstance(reply, ModelError):
                        raise reply
                    line = self._keep(job, Delivery.of(reply) if isinstance(reply, Outcome) else reply)
                    if time.monotonic() > due:
                        with suppress(PermissionError):  # on Windows, while a spreadsheet has it open
                            self._out.write_table(list(self._ids.values()))
                        due = time.monotonic() + TABLE_EVERY_S
                    yield line
        finally:
            self._out.write_table(list(self._ids.values()))

    def _keep(self, job: Job, delivery: Delivery) -> str:
        outcome = delivery.outcome
        if (name := self._out.keep(job, delivery)) is None:
            return f"{job.image_id}: {outcome.status}. {outcome.message} Its earlier result is kept."
        self._ids[job.path] = name
        self._unfinished.discard(job.path)
        if answer := outcome.answer:
            return " ".join([f"{name}: {wording.one_line(answer)}", *outcome.notes])
        return f"{name}: {outcome.status}. {self._out.rows[name]['message']}"

    def _is_done(self, job: Job) -> bool:
        """A failure is tried again, since its cause may have passed."""
        row = self._out.rows.get(job.image_id)
        if not (row and is_lasting(row) and row["made_from"] == job.made_from and self._out.is_complete(job.image_id)):
            return False
        return row["typed_mpp"] == ReviewStore(job.path, row["fingerprint"]).typed_spacing()


@contextmanager
def opened_cohort(
    paths: Sequence[Path], out: Path, options: Options, on_wait: Callable[[], None] = lambda: None
) -> Iterator[Cohort]:
    """It waits for any other run on that folder to end."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield Cohort(paths, out, options)
    finally:
        lock.release()


def _made_from(path: Path, settings: object) -> str:
    try:
        return hashlib.sha256(repr((state_of(path), settings)).encode()).hexdigest()[:16]
    except OSError:  # grading will say why
        return ""
