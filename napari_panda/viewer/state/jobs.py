"""Work in a child process. Each reply goes, on the window's thread, to whoever asked for it."""

from collections.abc import Callable
from contextlib import suppress

from qtpy.QtCore import QObject, Signal

from napari_panda.grading.result import Progress
from napari_panda.workers.messages import Order, Reply
from napari_panda.workers.process import ChildProcess


class Jobs(QObject):
    """The process starts with the first job, and serves them in turn."""

    _arrived = Signal(int, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.process = ChildProcess(self._emit)
        self._receivers: dict[int, Callable[[Reply], None]] = {}
        self._arrived.connect(self._route)

    def start(self, order: Order, on_reply: Callable[[Reply], None] = lambda _: None) -> int:
        """Returns the job's number."""
        self._receivers[number := self.process.send(order)] = on_reply
        return number

    def cancel(self, number: int | None) -> None:
        """No further reply to that job is delivered."""
        if number in self._receivers:
            del self._receivers[number]
            self.process.cancel(number)

    def stop(self) -> None:
        """Drop every job, even in the middle of a step."""
        self._receivers.clear()
        self.process.stop()

    def _emit(self, number: int, reply: Reply) -> None:
        with suppress(RuntimeError):  # the panel may be deleted with a reply on its way
            self._arrived.emit(number, reply)

    def _route(self, number: int, reply: Reply) -> None:
        receiver = self._receivers.get(number) if isinstance(reply, Progress) else self._receivers.pop(number, None)
        if receiver:
            receiver(reply)
