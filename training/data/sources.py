"""The things that tiles are cut from."""

from dataclasses import dataclass
from pathlib import Path

from training.tables import Label


@dataclass(frozen=True)
class LabelledSlide:
    label: Label
    path: Path
    mpp: float | None  # given only where the file states none
    mask: Path | None
    fingerprint: str
    group: str  # what must stay in one fold

    @property
    def name(self) -> str:
        return self.label.image_id

    @property
    def lab(self) -> str:
        return self.label.lab


@dataclass(frozen=True)
class TileSet:
    """Loose images of one class, from one slide where their names tell."""

    name: str
    paths: tuple[Path, ...]
    mpp: float
    pattern: int  # 0 is benign
    lab: str
    group: str  # empty where the slide is unknown: such tiles are never held out


Source = LabelledSlide | TileSet
