"""Trying again and again to save what could not be saved, and to share what could not be shared."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_panda.errors import ReviewError
from napari_panda.review.review_store import share_waiting_work
from napari_panda.viewer.state.session import Session

RETRY_MS = 10_000


class Saver(QObject):
    changed = Signal()
    _tried = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.unshared: list[Path] = []  # slides whose work colleagues cannot see yet
        self.thread_pool = ThreadPoolExecutor(1)  # a share that has gone away can block for long
        self._trying: Future | None = None
        self._tried.connect(self._note)
        timer = QTimer(self)
        timer.timeout.connect(self.retry)
        timer.start(RETRY_MS)
        self.retry()

    def retry(self) -> None:
        for state in self._session.slides.states.values():
            if state.present.is_unsaved:
                with suppress(ReviewError):
                    state.present.save()
                    self.changed.emit()
        if self._trying is None or self._trying.done():
            self._trying = self.thread_pool.submit(self._share)

    def _share(self) -> None:
        with suppress(RuntimeError):  # the panel may be gone by now
            self._tried.emit(share_waiting_work())

    def _note(self, unshared: list[Path]) -> None:
        self.unshared = unshared
        self.changed.emit()
