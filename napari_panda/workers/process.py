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
from collections.abc import Callable
from contextlib import suppress

from napari_panda.errors import PandaError
from napari_panda.grading.result import Progress
from napari_panda.results.outcome import Outcome
from napari_panda.workers.messages import Cancel, Ended, Order, Reply, read_messages

CRASHED = "The work stopped unexpectedly. The slide may be damaged, or the computer short of memory. Try again."


class ChildProcess:
    """Orders are served in turn. `on_reply` gets each reply with its order's number, on another thread."""

    def __init__(self, on_reply: Callable[[int, Reply], None], threads: int | None = None) -> None:
        self._on_reply, self._threads = on_reply, threads
        self._closed = False
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._listener: threading.Thread | None = None
        self._pending: set[int] = set()

    def send(self, order: Order) -> int:
        """Returns the order's number."""
        with self._lock:
            if self._child is None and not self._closed:
                self._start()
            self._pending.add(number := next(self._numbers))
            self._send(number, order)
        return number

    def cancel(self, number: int) -> None:
        with self._lock:
            self._pending.discard(number)
            self._send(number, Cancel())

    def close(self) -> None:
        self._closed = True
        self.stop()

    def stop(self) -> None:
        """Drop all work. The next order starts a new process."""
        with self._lock:
            self._pending.clear()
            if self._child:
                self._child.kill()
        if self._listener:
            self._listener.join()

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

    def _send(self, number: int, message: Order | Cancel) -> None:
        if self._child and self._child.stdin:
            with suppress(OSError):  # a dead child is noticed by the listener
                pickle.dump((number, message), self._child.stdin)
                self._child.stdin.flush()

    def _listen(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        with suppress(OSError), child:
            for number, reply in read_messages(child.stdout):
                if not isinstance(reply, Progress):
                    self._pending.discard(number)
                self._on_reply(number, reply)
                del reply  # or a closed slide's result would stay until the next
            with self._lock:
                self._child, lost, self._pending = None, self._pending, set()
            for number in sorted(lost):
                self._on_reply(number, Ended(Outcome.because(PandaError(CRASHED, "crashed"))))
