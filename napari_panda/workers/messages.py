"""What a child process is asked, and what it answers. An order gets any number of Progress, then one other reply."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import shapely

from napari_panda.grading.result import Progress
from napari_panda.results.outcome import Outcome


@dataclass(frozen=True)
class Grade:
    path: Path
    mpp: float | None
    model: str | None
    device: str | None
    region: shapely.Geometry | None = None


@dataclass(frozen=True)
class LoadModel:
    """While the user looks at a slide."""

    model: str | None
    device: str | None


@dataclass(frozen=True)
class FindTissue:
    """Likewise, so that grading can start at once."""

    path: Path
    mpp: float | None


@dataclass(frozen=True)
class ListDevices:
    pass


@dataclass(frozen=True)
class Install:
    source: str


@dataclass(frozen=True)
class Call:
    function: Callable[[Any], object]
    argument: object


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Ended:
    """Grading has ended, or any other order has failed."""

    outcome: Outcome
    packed: bytes | None = None  # its file, made here so that a window need not wait for that


Order = Grade | LoadModel | FindTissue | ListDevices | Install | Call
Reply = Progress | Returned | Ended


def read_messages(stream: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each with its order's number. Only for the pipe between our own two processes, since it unpickles."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
