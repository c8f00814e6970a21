"""Grading in a child process.

The window then never imports torch: it cannot freeze while that loads, a crash costs one grade rather than the
application, and on Windows torch's libraries do not meet those that Qt has loaded.
"""

import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import shapely

from napari_panda.batch.outcome import NoGrade
from napari_panda.grading.result import Grading, Progress
from napari_panda.slides.slide import Slide

CRASHED = "The work stopped unexpectedly. The slide may be damaged, or the computer short of memory. Try again."


@dataclass(frozen=True)
class Request:
    number: int
    path: Path | None  # None only loads the model
    mpp: float | None
    model: str | None
    device: str | None
    region: shapely.Geometry | None


@dataclass(frozen=True)
class Preview:
    """Find a slide's tissue while the user looks at it. There is no reply."""

    number: int
    path: Path
    mpp: float | None


@dataclass(frozen=True)
class Install:
    number: int
    source: str


@dataclass(frozen=True)
class Installed:
    name: str


@dataclass(frozen=True)
class Call:
    number: int
    function: Callable[[Any], object]
    argument: object


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Cancel:
    number: int


@dataclass(frozen=True)
class Devices:
    names: tuple[str, ...]


Order = Request | Preview | Install | Call
Reply = Progress | Grading | NoGrade | Devices | Installed | Returned


class GradingProcess:
    """Requests are served in turn. `on_reply` gets each reply with its request's number, on another thread."""

    def __init__(self, on_reply: Callable[[int, Reply], None], threads: int | None = None) -> None:
        self._on_reply, self._threads = on_reply, threads
        self._closed = False
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._listener: threading.Thread | None = None
        self._pending: set[int] = set()

    def submit(
        self, slide: Slide | None, model: str | None, device: str | None, region: shapely.Geometry | None = None
    ) -> int:
        path, mpp = (slide.path, slide.mpp_override) if slide else (None, None)
        return self._request(Request(next(self._numbers), path, mpp, model, device, region), answered=slide is not None)

    def preview(self, slide: Slide) -> int:
        return self._request(Preview(next(self._numbers), slide.path, slide.mpp_override), answered=False)

    def install(self, source: str) -> int:
        return self._request(Install(next(self._numbers), source), answered=True)

    def call(self, function: Callable[[Any], object], argument: object) -> int:
        return self._request(Call(next(self._numbers), function, argument), answered=True)

    def cancel(self, number: int) -> None:
        with self._lock:
            self._pending.discard(number)
            self._send(Cancel(number))

    def close(self) -> None:
        self._closed = True
        self.stop()

    def stop(self) -> None:
        """Drop all work. The next request starts a new process."""
        with self._lock:
            self._pending.clear()
            if self._child:
                self._child.kill()
        if self._listener:
            self._listener.join()

    def _request(self, request: Order, answered: bool) -> int:
        with self._lock:
            if self._child is None and not self._closed:
                self._start()
            if answered:
                self._pending.add(request.number)
            self._send(request)
        return request.number

    def _start(self) -> None:
        command = [sys.executable, "-P", "-m", "napari_panda.workers.worker"]
        no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        # Threads that spin while they wait for each other crawl once the window wants a core too.
        environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
        environment |= {f"{name}_NUM_THREADS": str(self._threads) for name in ("OMP", "MKL") if self._threads}
        pipe, errors = subprocess.PIPE, None if sys.__stderr__ else subprocess.DEVNULL  # pythonw has none to inherit
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, env=environment, creationflags=no_window
        )
        self._listener = threading.Thread(target=self._listen, args=(self._child,), daemon=True)
        self._listener.start()

    def _send(self, message: Order | Cancel) -> None:
        if self._child and self._child.stdin:
            with suppress(OSError):  # a dead child is noticed by the listener
                pickle.dump(message, self._child.stdin)
                self._child.stdin.flush()

    def _listen(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        with suppress(OSError), child:
            for number, reply in read_messages(child.stdout):
                if isinstance(reply, Grading | NoGrade | Installed | Returned):
                    self._pending.discard(number)
                self._on_reply(number, reply)
                del reply  # or a closed slide's result would stay until the next
            with self._lock:
                self._child, lost, self._pending = None, self._pending, set()
            for number in sorted(lost):
                self._on_reply(number, NoGrade("failed", CRASHED))


def read_messages(stream: IO[bytes]) -> Iterator[Any]:
    """Only for the pipe between our own two processes, since it unpickles."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
