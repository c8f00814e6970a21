"""Where a slide's review and result are kept.

Files are named by the slide's fingerprint, and each is kept twice: beside the slide, for colleagues, and in the user's
data folder, which finds it again after the slide has moved. Where the slide's folder is read-only, both are the user's.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_panda.errors import ReviewError
from napari_panda.files import write_text
from napari_panda.grading.result import Grading
from napari_panda.models.zoo.catalogue import user_folder
from napari_panda.review.entries import REVIEW_VERSION, Entry, ReviewFile, merged
from napari_panda.review.record import RECORD_VERSION, from_record, stored_text
from napari_panda.sample import sample_path
from napari_panda.slides.slide import Slide

BESIDE = "napari-panda-reviews"
LARGEST_FILE = 256 * 2**20
LOCK_WAIT_S = 5


class Store:
    def __init__(self, slide: Slide) -> None:
        self._slide = slide
        self._folders = [slide.path.parent / BESIDE, user_folder() / "reviews", user_folder() / "reviews-spare"]
        if slide.path == sample_path():  # it lies inside the installed program
            self._folders = self._folders[1:]
        self.warnings: list[str] = []

    def load_review(self) -> dict[str, Entry]:
        """Raises ReviewError only for a newer format, which must not be written over."""
        copies = []
        for path in self._paths("review"):
            try:
                copies.append(self._entries_in(path) or {})
            except OSError as error:
                self.warn(f"{path} cannot be read ({error.strerror}). The review's other copies are used.")
        return merged(*copies)

    def save_review(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """Returns the entries with whatever other windows have saved. Raises ReviewError if no copy was written."""
        entries = merged(entries, self.load_review())

        def write(path: Path) -> None:
            nonlocal entries
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(".lock"), timeout=LOCK_WAIT_S):
                if (stored := self._entries_in(path)) is None:
                    path.replace(path.with_suffix(f".damaged-{time.time_ns()}"))
                entries = merged(entries, stored or {})
                file = ReviewFile(slide=self._slide.fingerprint, slide_name=self._slide.path.name, entries=entries)
                write_text(path, file.model_dump_json(indent=1))

        self._write_twice("review", write)
        return entries

    def load_result(self) -> Grading | None:
        """The newest one, from the viewer or from `napari-panda grade`."""
        paths = [path for path in (*self._paths("result"), *self._linked()) if path.is_file()]
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
            try:
                record = _read(path, RECORD_VERSION)
                if "result" in record:  # a refused slide's file has none
                    result = from_record(record["result"])
                    if result.provenance.slide == self._slide.fingerprint:
                        return result
            except ReviewError as error:
                self.warn(str(error))
            except (OSError, ValueError):
                self.warn(f"The stored result {path} is damaged, and was passed over.")
        return None

    def save_result(self, result: Grading) -> None:
        self._write_twice("result", lambda path: write_text(path, stored_text(result)))

    def _entries_in(self, path: Path) -> dict[str, Entry] | None:
        """None for a damaged file. One that only cannot be reached raises OSError, and so is not written over."""
        try:
            file = ReviewFile.model_validate(_read(path, REVIEW_VERSION))
            if file.slide != self._slide.fingerprint:
                raise ValueError("it belongs to another slide")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValueError:
            self.warn(f"{path} is damaged. It is kept, and the review's other copies are used.")
            return None
        return file.entries

    def _write_twice(self, kind: str, write: Callable[[Path], None]) -> None:
        written, failure = 0, None
        for path in self._paths(kind):
            if written < 2:
                try:
                    write(path)
                    written += 1
                except OSError as error:
                    failure = error
        if not written:
            raise ReviewError(
                f"The {kind} could not be saved ({failure}). What was saved before is safe. "
                "Free some space and keep the slide open: the next change saves everything."
            )

    def _paths(self, kind: str) -> list[Path]:
        return [folder / f"{self._slide.fingerprint}.{kind}.json" for folder in self._folders]

    def _linked(self) -> Iterator[Path]:
        with suppress(OSError, ValueError):
            yield Path(_link_file(self._slide.fingerprint).read_text(encoding="utf-8"))

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def link_result(fingerprint: str, path: Path) -> None:
    """Let the viewer find a result that `napari-panda grade` wrote elsewhere."""
    with suppress(OSError):  # a read-only home must not fail a batch
        write_text(_link_file(fingerprint), str(path.absolute()))


def _link_file(fingerprint: str) -> Path:
    return user_folder() / "graded" / f"{fingerprint}.txt"


def _read(path: Path, known_version: int) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError("it is too large")
    fields = json.loads(path.read_bytes())
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        raise ValueError("it has no format version")
    if fields["format_version"] > known_version:
        raise ReviewError(f"{path} was saved by a newer napari-panda. Update this one to use it.")
    return fields
