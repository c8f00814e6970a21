"""The child of GradingProcess: reads requests from standard input, and writes replies to standard output."""

import gc
import os
import pickle
import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress

import psutil
from cachetools import LRUCache, cached

from napari_panda.batch.outcome import NoGrade
from napari_panda.grading.result import Grading, Progress
from napari_panda.review.record import stored_text
from napari_panda.slides.fingerprint import state_of
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.mask import TissueMask
from napari_panda.workers.process import (
    Call,
    Cancel,
    Devices,
    Install,
    Installed,
    Order,
    Preview,
    Reply,
    Request,
    Returned,
    read_messages,
)

BEHIND_THE_WINDOW = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows' class, or a niceness


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this process ends
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, loading a library can block while this is being read
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    requests: queue.SimpleQueue[Order] = queue.SimpleQueue()
    cancelled: set[int] = set()

    def listen() -> None:
        try:
            for message in read_messages(orders):
                cancelled.add(message.number) if isinstance(message, Cancel) else requests.put(message)
        finally:
            os._exit(0)

    def send(number: int, reply: Reply) -> None:
        try:
            pickle.dump((number, reply), replies)
            replies.flush()
        except OSError:  # the parent is gone
            os._exit(0)

    gc.set_threshold(50_000)  # fewer collections while torch is imported
    threading.Thread(target=listen, daemon=True).start()
    while True:
        request = requests.get()
        for reply in () if request.number in cancelled else _serve(request):
            if request.number in cancelled:
                break
            send(request.number, reply)


def _serve(request: Order) -> Iterator[Reply]:
    try:
        if isinstance(request, Call):
            yield Returned(request.function(request.argument))
        elif isinstance(request, Preview):
            with suppress(Exception), open_slide(request.path, request.mpp) as slide:  # grading will say what is wrong
                _cached_tissue(slide)
        else:
            yield from _grade(request) if isinstance(request, Request) else _install(request)
    except Exception as error:
        yield NoGrade.because(error)


def _grade(request: Request) -> Iterator[Reply]:
    """A window is waiting. It keeps the first claim on the processor, so that panning stays smooth."""
    with suppress(psutil.AccessDenied):  # it is lower already
        psutil.Process().nice(BEHIND_THE_WINDOW)
    yield Progress("Loading the model", 0.0)
    from napari_panda.grading.pipeline import grade_steps
    from napari_panda.models.model import cached_model
    from napari_panda.models.runtime.devices import available_devices

    if request.path is None:
        yield Devices(tuple(available_devices()))
    model = cached_model(request.model, request.device)
    if request.path:
        with open_slide(request.path, request.mpp) as slide:
            for step in grade_steps(slide, model, region=request.region, find=_cached_tissue):
                if isinstance(step, Grading):
                    stored_text(step)
                yield step


@cached(LRUCache(2), key=lambda slide: (slide.path, slide.mpp, state_of(slide.path)))
def _cached_tissue(slide: Slide) -> TissueMask:
    return find_tissue(slide)


def _install(request: Install) -> Iterator[Reply]:
    from napari_panda.models.zoo.installing import install_steps

    for step in install_steps(request.source):
        yield Installed(step) if isinstance(step, str) else Progress("Adding the model", step)


if __name__ == "__main__":
    main()
