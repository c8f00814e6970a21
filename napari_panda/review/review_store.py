"""Where a slide's review and results are kept.

Each is kept twice: beside the slide, for colleagues, and in the user's data folder, which finds it again after the
slide has moved. What cannot be written beside the slide gets a second copy of the user's, and waits in an outbox.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from napari_panda.errors import ReviewError
from napari_panda.files import open_to_colleagues, write_text
from napari_panda.results.outcome import Outcome
from napari_panda.results.serialiser import pack
from napari_panda.results.store import ResultStore
from napari_panda.review.entries import REVIEW_VERSION, Entry, Spacing, merged, read_entries, review_text
from napari_panda.sample import sample_path
from napari_panda.settings import user_folder
from napari_panda.slides.readers import dicom
from napari_panda.slides.readers.ome_zarr import is_ome_zarr
from napari_panda.text import printable_line

BESIDE, RESULTS = "napari-panda-reviews", "results"
LOCK_WAIT_S = 5


class ReviewStore:
    def __init__(self, slide: Path, fingerprint: str) -> None:
        self.slide, self.fingerprint = slide, fingerprint
        # A DICOM slide is opened by its folder or by a file in it. Either way, its review lies among its files.
        in_series = slide.is_dir() and not is_ome_zarr(slide)
        home = slide if in_series else slide.parent
        self.shared = None if slide == sample_path() else home / BESIDE  # the sample lies inside the installed program
        self.own, self._spare = user_folder() / "reviews", user_folder() / "reviews-spare"
        self.folders = [*filter(None, [self.shared]), self.own, self._spare]
        if in_series or slide.suffix.lower() == dicom.SUFFIX:  # release 0.1.0 also wrote beside the series' folder
            self.folders.append(home.parent / BESIDE)
        self.warnings: list[str] = []
        self.unsaved: list[Outcome] = []  # of which no copy could be written

    def warn(self, text: str) -> None:
        if (text := printable_line(text)) not in self.warnings:
            self.warnings.append(text)

    def load_review(self) -> dict[str, Entry]:
        """Raises ReviewError only for a newer format, which must not be written over."""
        copies = []
        for path in map(self._review_file, self.folders):
            try:
                copies.append(self._entries_in(path)[0])
            except OSError as error:
                self.warn(f"{path} cannot be read ({error.strerror}). The review's other copies are used.")
        return merged(*copies)

    def typed_spacing(self) -> float | None:
        """The µm per pixel that was typed in the viewer, if any."""
        with suppress(ReviewError):
            if (entry := self.load_review().get("spacing")) and isinstance(entry.value, Spacing):
                return entry.value.mpp
        return None

    def save_review(self, entries: dict[str, Entry], share: bool = True) -> dict[str, Entry]:
        """Returns the entries with whatever other windows have saved. Raises ReviewError if no copy was written."""
        entries = merged(entries, self.load_review())

        def write(folder: Path) -> None:
            nonlocal entries
            entries = self._merge_into(folder, entries)

        self._write_twice("review", write, share)
        return entries

    def result_files(self, region: str = "", slide: str | None = None) -> list[Path]:
        stores = [ResultStore(folder / RESULTS) for folder in self.folders]
        return [file for store in stores for file in store.files(slide or self.fingerprint, region)]

    def save_outcome(self, outcome: Outcome, packed: bytes | None = None, share: bool = True) -> None:
        """Raises ReviewError if no copy was written. The outcome then waits in `unsaved`."""
        content = packed or pack(outcome)
        self.unsaved = [*(other for other in self.unsaved if other.id != outcome.id), outcome]
        self._write_twice("result", lambda folder: self._results(folder).save(outcome, content), share)
        self.unsaved.pop()

    def share_outcome(self, outcome: Outcome) -> None:
        """Put a copy beside the slide, unless one is there."""
        if self.shared and not self._results(self.shared).file_of(outcome).exists():
            self.save_outcome(outcome)

    @property
    def is_unshared(self) -> bool:
        """Whether some of the work has not reached the folder beside the slide."""
        return self._outbox_file.exists()

    def share(self) -> bool:
        """Bring the copy beside the slide up to date. Returns whether that worked."""
        try:
            assert self.shared
            if not self.slide.exists():  # a share that is not mounted must not be made anew
                return False
            if entries := self.load_review():
                self._merge_into(self.shared, entries)
            for file in self.result_files("*"):
                self._results(self.shared).take(file)
            self._outbox_file.unlink(missing_ok=True)
        except (OSError, ReviewError):
            return False
        return True

    def mend_permissions(self) -> None:
        """Release 0.1.0 left the shared folder writable only by whoever made it, and only they can change that."""
        if self.shared and self.shared.is_dir():
            for path in (self.shared, self.shared / ".lock"):
                open_to_colleagues(path)

    @property
    def _outbox_file(self) -> Path:
        name = hashlib.sha256(os.fsencode(self.shared or "") + self.fingerprint.encode()).hexdigest()[:24]
        return user_folder() / "outbox" / name

    def _results(self, folder: Path) -> ResultStore:
        return ResultStore(folder / RESULTS, shared=folder == self.shared)

    def _review_file(self, folder: Path) -> Path:
        return folder / f"{self.fingerprint}.review.json"

    def _merge_into(self, folder: Path, entries: dict[str, Entry]) -> dict[str, Entry]:
        path, shared = self._review_file(folder), folder == self.shared
        if not (lock := folder / ".lock").exists():
            with suppress(FileExistsError):
                folder.mkdir(parents=not shared)
            lock.touch()
            for made in (folder, lock) if shared else ():
                open_to_colleagues(made)
        with FileLock(lock, timeout=LOCK_WAIT_S):
            stored, sound = self._entries_in(path)
            entries = merged(entries, stored)
            text = review_text(self.fingerprint, printable_line(self.slide.name), entries)
            if not sound:
                path.replace(path.with_suffix(f".damaged-{time.time_ns()}"))
            write_text(path, text, shared=shared)
        return entries

    def _entries_in(self, path: Path) -> tuple[dict[str, Entry], bool]:
        """The sound entries, and whether that is all. A file that is only out of reach raises OSError."""
        entries, sound = read_entries(path, self.fingerprint, REVIEW_VERSION)
        if not sound:
            self.warn(f"{path} is damaged. It is kept, and the review's sound parts and other copies are used.")
        return entries, sound

    def _write_twice(self, kind: str, write: Callable[[Path], None], share: bool) -> None:
        written: list[Path] = []
        failure = None
        for folder in filter(None, [self.shared if share else None, self.own, self._spare]):
            if len(written) < 2:
                try:
                    write(folder)
                    written.append(folder)
                except OSError as error:
                    failure = error
        if not written:
            raise ReviewError(
                f"The {kind} could not be saved ({failure}). What was saved before is safe. "
                "Free some space and keep the slide open: saving is tried again until it works."
            )
        if share and self.shared and self.shared not in written:
            with suppress(OSError):
                write_text(self._outbox_file, json.dumps([str(self.slide), self.fingerprint]))
        elif share and self.is_unshared:
            self.share()


def share_waiting_work() -> list[Path]:
    """Try again for all that waits in the outbox. Returns the slides whose work is still waiting."""
    waiting = []
    for file in sorted((user_folder() / "outbox").glob("[!.]*")):
        with suppress(OSError, ValueError, TypeError):
            slide, fingerprint = json.loads(file.read_bytes())
            if not ReviewStore(Path(slide), fingerprint).share():
                waiting.append(Path(slide))
    return waiting


def own_results() -> ResultStore:
    """In the user's own folder, where every review looks."""
    return ResultStore(user_folder() / "reviews" / RESULTS)


def keep_results(files: Iterable[Path]) -> None:
    own = own_results()
    for file in files:
        with suppress(OSError):  # a read-only home must not fail a batch
            own.take(file)
