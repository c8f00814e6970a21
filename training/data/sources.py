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
    fingerprints: tuple[str, ...]  # see Slide.fingerprints
    group: str  # what must stay in one fold
    excluded: bytes | None = None  # an outline in µm, as WKB, of tissue that a reviewer left out

    @property
    def name(self) -> str:
        return self.label.image_id

    @property
    def lab(self) -> str:
        return self.label.lab

    @property
    def fingerprint(self) -> str:
        return self.fingerprints[0]


@dataclass(frozen=True)
class TileSet:
    """Tiles of one class: loose images, or those inside a region drawn on a slide."""

    name: str
    paths: tuple[Path, ...]
    mpp: float
    pattern: int  # 0 is benign
    lab: str
    group: str  # empty where the slide is unknown: such tiles are never held out
    region: bytes | None = None  # in µm, as WKB; `paths` then holds the slide
    fingerprints: tuple[str, ...] = ()  # of that slide

    @property
    def fingerprint(self) -> str | None:
        return self.fingerprints[0] if self.fingerprints else None


Source = LabelledSlide | TileSet
