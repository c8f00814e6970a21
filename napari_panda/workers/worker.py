"""The other end of ChildProcess: reads orders from standard input, and writes replies to standard output."""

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

from napari_panda.grading.result import Progress
from napari_panda.models.runtime.allocator import keep_freed_memory
from napari_panda.results.outcome import Outcome, outcome_steps
from napari_panda.results.serialiser import pack
from napari_panda.slides.identity import state_of
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.mask import TissueMask
from napari_panda.workers.messages import (
    Call,
    Cancel,
    Ended,
    FindTissue,
    Grade,
    Install,
    ListDevices,
    LoadModel,
    Order,
    Reply,
    Returned,
    read_messages,
)

BEHIND_THE_WINDOW = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows' class, or a niceness


def main() -> None:
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this process ends
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, loading a library can block while this is being read
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    waiting: queue.SimpleQueue[tuple[int, Order]] = queue.SimpleQueue()
    cancelled: set[int] = set()

    def listen() -> None:
        try:
            for number, message in read_messages(orders):
                cancelled.add(number) if isinstance(message, Cancel) else waiting.put((number, message))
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
        number, order = waiting.get()
        for reply in () if number in cancelled else _serve(order):
            if number in cancelled:
                break
            send(number, reply)
        cancelled.discard(number)


def _serve(order: Order) -> Iterator[Reply]:
    try:
        if isinstance(order, Call):
            yield Returned(order.function(order.argument))
        elif isinstance(order, Install):
            yield from _install(order)
        else:
            with suppress(psutil.AccessDenied):  # a window is waiting, and keeps the first claim on the processor
                psutil.Process().nice(BEHIND_THE_WINDOW)
            yield from _grade(order) if isinstance(order, Grade) else [Returned(_prepare(order))]
    except Exception as error:
        yield Ended(Outcome.because(error))


def _prepare(order: FindTissue | LoadModel | ListDevices) -> list[str] | None:
    if isinstance(order, FindTissue):
        with open_slide(order.path, order.mpp) as slide:
            _cached_tissue(slide)
        return None
    from napari_panda.models.model import cached_model
    from napari_panda.models.runtime.devices import available_devices

    if isinstance(order, LoadModel):
        cached_model(order.model, order.device)
    return available_devices()


def _grade(order: Grade) -> Iterator[Reply]:
    yield Progress("Loading the model", 0.0)
    from napari_panda.models.model import cached_model

    model = cached_model(order.model, order.device)
    with open_slide(order.path, order.mpp) as slide:
        for step in outcome_steps(slide, model, region=order.region, find_tissue=_cached_tissue):
            yield step if isinstance(step, Progress) else Ended(step, pack(step))


@cached(LRUCache(2), key=lambda slide: (slide.mpp, state_of(slide.path)))
def _cached_tissue(slide: Slide) -> TissueMask:
    return find_tissue(slide)


def _install(order: Install) -> Iterator[Reply]:
    from napari_panda.models.zoo.installing import install_steps

    for step in install_steps(order.source):
        yield Returned(step) if isinstance(step, str) else Progress("Adding the model", step)


if __name__ == "__main__":
    main()
