"""A folder of outcomes. Each is a file named by its content, so none replaces another and no lock is needed."""

from collections.abc import Callable, Iterable
from pathlib import Path

from napari_panda.errors import ReviewError
from napari_panda.files import write_bytes
from napari_panda.results.outcome import Key, Outcome
from napari_panda.results.serialiser import MAX_UNPACKED_BYTES, pack, unpack

WHOLE_SLIDE = "slide"


class ResultStore:
    def __init__(self, folder: Path, shared: bool = False) -> None:
        """What is saved in a `shared` one is open to whoever may use the folder around it."""
        self.folder, self._shared = folder, shared

    def file_of(self, outcome: Outcome) -> Path:
        return self.folder / outcome.key.slide / f"{outcome.key.region or WHOLE_SLIDE}-{outcome.id}.npz"

    def save(self, outcome: Outcome, packed: bytes | None = None) -> None:
        """`packed` is its file's content, where that is at hand."""
        write_bytes(self.file_of(outcome), packed or pack(outcome), shared=self._shared)

    def files(self, slide: str = "*", region: str = "*") -> list[Path]:
        """Of one slide or all, and of one region or all. The empty region is the whole slide."""
        return sorted(self.folder.glob(f"{slide}/{region or WHOLE_SLIDE}-*.npz"))

    def take(self, file: Path) -> None:
        """Copy in a file of another store."""
        if not (own := self.folder / file.parent.name / file.name).exists():
            write_bytes(own, file.read_bytes(), shared=self._shared)

    def find(self, key: Key, with_maps: bool = True) -> Outcome | None:
        """The latest outcome with that key, unless an earlier version of the pipeline made it."""
        found = latest(load_outcomes(self.files(key.slide, key.region), with_maps=with_maps)).get(key)
        return found if found and found.is_current else None


def load_outcomes(
    files: Iterable[Path], warn: Callable[[str], None] = lambda _: None, with_maps: bool = True
) -> list[Outcome]:
    """Of files with one name, the first sound one counts."""
    outcomes: dict[str, Outcome] = {}
    for file in files:
        if file.name in outcomes:
            continue
        try:
            with file.open("rb") as stream:
                outcome = unpack(stream.read(min(file.stat().st_size, MAX_UNPACKED_BYTES)), with_maps)
            if outcome.key.slide != file.parent.name:
                raise ValueError("it belongs to another slide")
            outcomes[file.name] = outcome
        except ReviewError as error:
            warn(str(error))
        except OSError as error:
            warn(f"The stored result {file} cannot be read ({error.strerror}).")
        except ValueError:
            warn(f"The stored result {file} is damaged, and was passed over.")
    return list(outcomes.values())


def latest(outcomes: Iterable[Outcome]) -> dict[Key, Outcome]:
    """The one that stands for each key, the newest last."""
    standing: dict[Key, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.pipeline_version, outcome.made_ns)):
        standing.pop(outcome.key, None)
        standing[outcome.key] = outcome
    return standing
