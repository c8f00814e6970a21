"""The child of GradingProcess: reads requests from standard input, and writes replies to standard output."""

import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from napari_panda.batch.outcome import NoGrade
from napari_panda.batch.process import Cancel, Devices, Install, Installed, Reply, Request, read_messages
from napari_panda.grading.pipeline import grade_steps
from napari_panda.grading.result import Progress
from napari_panda.models.catalogue import locate_model
from napari_panda.models.devices import available_devices
from napari_panda.models.installing import install_steps
from napari_panda.models.model import Model
from napari_panda.slides.slide import open_slide


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this process ends
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    requests: queue.SimpleQueue[Request | Install] = queue.SimpleQueue()
    cancelled: set[int] = set()

    def listen() -> None:
        for message in read_messages(sys.stdin.buffer):
            cancelled.add(message.number) if isinstance(message, Cancel) else requests.put(message)
        os._exit(0)

    def send(number: int, reply: Reply) -> None:
        try:
            pickle.dump((number, reply), replies)
            replies.flush()
        except OSError:  # the parent is gone
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    send(0, Devices(tuple(available_devices())))
    while True:
        request = requests.get()
        for reply in _serve(request):
            if request.number in cancelled:
                break
            send(request.number, reply)


def _serve(request: Request | Install) -> Iterator[Reply]:
    try:
        yield from _grade(request) if isinstance(request, Request) else _install(request)
    except Exception as error:
        yield NoGrade.because(error)


def _grade(request: Request) -> Iterator[Reply]:
    yield Progress("Loading the model", 0.0)
    folder = locate_model(request.model)
    model = _model(folder, request.device, max((path.stat().st_mtime for path in folder.iterdir()), default=0))
    if request.path:
        with open_slide(request.path, request.mpp) as slide:
            yield from grade_steps(slide, model, region=request.region)


def _install(request: Install) -> Iterator[Reply]:
    for step in install_steps(request.source):
        yield Installed(step) if isinstance(step, str) else Progress("Adding the model", step)


@lru_cache(maxsize=1)
def _model(folder: Path, device: str | None, changed: float) -> Model:
    return Model(folder, device)


if __name__ == "__main__":
    main()
