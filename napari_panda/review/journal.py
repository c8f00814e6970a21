"""A review's entries in memory: every change is saved at once, and can be undone."""

import time
from collections.abc import Mapping
from typing import TypeVar

from napari_panda.errors import ReviewError
from napari_panda.review.entries import Entry, Value, merged
from napari_panda.review.store import Store

V = TypeVar("V", bound=Value)
Changes = Mapping[str, Value | None]


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[str, Entry] = {}
        self._undo: list[Changes] = []
        self._redo: list[Changes] = []
        self.unsaved = False
        self.reload()

    def reload(self) -> bool:
        """Take in what other windows have saved. Returns whether there was anything."""
        before = self._entries
        try:
            self._entries = merged(before, self._store.load_review())
        except ReviewError as error:
            self._store.warn(str(error))
        return self._entries != before

    def get(self, key: str, kind: type[V]) -> V | None:
        entry = self._entries.get(key)
        return entry.value if entry and isinstance(entry.value, kind) else None

    def all(self, kind: type[V]) -> dict[str, V]:
        return {key: entry.value for key, entry in self._entries.items() if isinstance(entry.value, kind)}

    def change(self, changes: Changes, *, undoable: bool = True) -> None:
        """Raises ReviewError if saving fails. The change then stays in memory, and is saved with the next."""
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
        # Never earlier than what it replaces, though another computer's clock may be ahead.
        now = max([time.time_ns(), *(entry.written_ns + 1 for entry in self._entries.values())])
        self._entries = self._entries | {key: Entry(written_ns=now, value=value) for key, value in changes.items()}
        self.unsaved = True
        self._entries = self._store.save_review(self._entries)
        self.unsaved = False
