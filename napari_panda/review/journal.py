"""A review's entries in memory: every change is saved at once, and can be undone."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar

from napari_panda.errors import ReviewError
from napari_panda.review.entries import Entry, Value, merged
from napari_panda.review.review_store import ReviewStore

V = TypeVar("V", bound=Value)
Changes = Mapping[str, Value | None]
STAMP_ROOM = 10**6  # between two stamps, for the layers of regions that are added together


class Journal:
    def __init__(self, store: ReviewStore | None, entries: Mapping[str, Entry] | None = None) -> None:
        """It starts from `entries` and what the store holds. Without a store it cannot be changed."""
        self._store = store
        self._entries = dict(entries or {})
        self._undo: list[Changes] = []
        self._redo: list[Changes] = []
        self.unsaved = False
        self.reload()

    def reload(self) -> bool:
        """Take in what other windows have saved. Returns whether there was anything."""
        before = self._entries
        if self._store:
            try:
                self._entries = merged(before, self._store.load_review())
            except ReviewError as error:
                self._store.warn(str(error))
        return self._entries != before

    def next_stamp(self) -> int:
        """Later than all that is here, though another computer's clock may be ahead of this one's."""
        return max([time.time_ns(), *(entry.written_ns + STAMP_ROOM for entry in self._entries.values())])

    def get(self, key: str, kind: type[V]) -> V | None:
        entry = self._entries.get(key)
        return entry.value if entry and isinstance(entry.value, kind) else None

    def all(self, kind: type[V]) -> dict[str, V]:
        """In the order in which they were written."""
        return {key: entry.value for key, entry in self.entries(kind).items()}  # type: ignore[misc]

    def entries(self, kind: Any) -> dict[str, Entry]:
        chosen = [(key, entry) for key, entry in self._entries.items() if isinstance(entry.value, kind)]
        return dict(sorted(chosen, key=lambda item: (item[1].written_ns, item[0])))

    def change(self, changes: Changes, *, undoable: bool = True) -> None:
        """Raises ReviewError if saving fails. The change then stays in memory, and is saved with the next."""
        if not self._store:
            raise ReviewError("This is the slide as it was signed, which cannot be changed. Go back to the present.")
        if undoable:
            self._undo.append(self._current(changes))
            self._redo.clear()
        self._write(changes)

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    def undo(self) -> None:
        self._step(self._undo, self._redo)

    def redo(self) -> None:
        self._step(self._redo, self._undo)

    def _step(self, source: list[Changes], target: list[Changes]) -> None:
        if source:
            changes = source.pop()
            target.append(self._current(changes))
            self._write(changes)

    def _current(self, changes: Changes) -> Changes:
        return {key: self._entries[key].value if key in self._entries else None for key in changes}

    def _write(self, changes: Changes) -> None:
        stamp = self.next_stamp()
        self._entries = self._entries | {key: Entry(written_ns=stamp, value=value) for key, value in changes.items()}
        self.unsaved = True
        self.save()

    def save(self) -> None:
        if self._store and self.unsaved:
            self._entries = self._store.save_review(self._entries)
            self.unsaved = False
