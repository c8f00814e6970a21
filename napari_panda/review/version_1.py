"""Taking over the reviews and results that release 0.1.0 stored for a slide. Its files are never changed."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import shapely
from pydantic import AwareDatetime, TypeAdapter

from napari_panda.errors import PandaError, ReviewError
from napari_panda.grading.gleason import ISUP_OF_SCORE
from napari_panda.grading.result import GradePrediction
from napari_panda.results.outcome import Key, Outcome, Totals, region_name
from napari_panda.results.store import load_outcomes
from napari_panda.results.version_1 import adopted, read_version_1, version_1_id
from napari_panda.review.entries import Entry, merged, read_entries, read_review_file
from napari_panda.review.review_store import ReviewStore
from napari_panda.review.reviewer import carry_over_seen
from napari_panda.settings import user_folder
from napari_panda.slides.identity import Placement
from napari_panda.slides.slide import Slide, open_slide

_Time = TypeAdapter(AwareDatetime)
_AreaGrade = TypeAdapter(tuple[GradePrediction | None, str | None, str, str, str, float])


def take_over(slide: Slide, store: ReviewStore) -> dict[str, Entry]:
    """Returns the entries of its old reviews. Whatever is new is stored, so that it outlives a change to the file."""
    entries: dict[str, Entry] = {}
    for former, place in slide.identity.former.items():
        paths = [path for folder in store.folders if (path := folder / f"{former}.review.json").is_file()]
        if any(_is_a_neighbours(path, slide, former) for path in paths):
            continue
        carry_over_seen(former, slide.fingerprint)
        taken = _Takeover(slide, store, former, place)
        entries = merged(entries, *map(taken.review, paths))
        taken.results()
        with suppress(ReviewError):  # the old files still have it
            if paths and merged(stored := store.load_review(), entries) != stored:
                store.save_review(entries, share=taken.is_shared(paths[0]))
    return entries


def _is_a_neighbours(path: Path, slide: Slide, former: str) -> bool:
    """The old names could be the same for two slides. The file name in the review then tells whose it is."""
    with suppress(OSError, ValueError, LookupError, TypeError, PandaError):
        if (named := slide.path.with_name(read_review_file(path)["slide_name"])) != slide.path:
            with open_slide(named) as other:
                return former in other.identity.former and other.fingerprint != slide.fingerprint
    return False


class _Takeover:
    def __init__(self, slide: Slide, store: ReviewStore, former: str, place: Placement) -> None:
        self._slide, self._store, self._former, self._place = slide, store, former, place
        self._known = {file.stem.partition("-")[2] for file in store.result_files("*")}
        self._regions: dict[str, str] = {}  # the new name of each outline that has moved

    def is_shared(self, path: Path) -> bool:
        """Only what lay beside the slide before is put there now."""
        return not path.is_relative_to(user_folder()) and path.parent in self._store.folders

    def review(self, path: Path) -> dict[str, Entry]:
        graded: dict[str, dict[str, Any]] = {}

        def convert(key: str, entry: dict[str, Any]) -> dict[str, Any] | None:
            if key.startswith("grade-"):
                graded[key.removeprefix("grade-")] = entry
                return None
            return entry | {"value": entry["value"] and self._value(entry["value"])}

        try:
            entries, sound = read_entries(path, self._former, 1, convert)
        except (OSError, ReviewError):
            entries, sound = {}, False
        for region, entry in graded.items():
            try:
                self._keep(self._area_outcome(region, entry), path)
            except (ValueError, LookupError, TypeError):
                sound = False
        if not sound:
            self._store.warn(f"{path} is damaged. It is kept, and the review's sound parts and other copies are used.")
        return entries

    def results(self) -> None:
        for path in self._result_files():
            try:
                if version_1_id(path) not in self._known and (outcome := read_version_1(path)):
                    self._keep(outcome, path)
            except (OSError, ValueError):
                self._store.warn(f"The stored result {path} is damaged, and was passed over.")
        converted = self._store.result_files(slide=self._former)  # from the output folder of `grade`
        for outcome in load_outcomes(file for file in converted if file.stem.partition("-")[2] not in self._known):
            self._keep(outcome, user_folder())

    def _result_files(self) -> Iterator[Path]:
        yield from filter(Path.is_file, (folder / f"{self._former}.result.json" for folder in self._store.folders))
        with suppress(OSError, ValueError):  # it pointed to the results of `grade`
            pointer = user_folder() / "graded" / f"{self._former}.txt"
            yield from filter(Path.is_file, [Path(pointer.read_text(encoding="utf-8"))])

    def _keep(self, outcome: Outcome, source: Path) -> None:
        if outcome.key.slide == self._former and outcome.id not in self._known:
            self._known.add(outcome.id)
            outcome = adopted(outcome, self._slide, self._place)
            with suppress(ReviewError):  # it is shown all the same
                self._store.save_outcome(outcome, share=self.is_shared(source))

    def _value(self, value: dict[str, Any]) -> dict[str, Any]:
        value = dict(value, kind="roi" if value["kind"] == "probe" else value["kind"])
        if value["kind"] == "region":
            value["layer"] = round(_Time.validate_python(value["drawn"]).timestamp() * 1e6) * 1000
        if value["kind"] == "spacing" and value["mpp"]:
            value["mpp"] /= self._place.scale
        for drawn in value.get("cores", [value]) if self._place != Placement() else ():
            if old := drawn.get("outline"):
                moved = shapely.transform(shapely.from_wkt(old), lambda xy: xy * self._place.scale + self._place[:2])
                drawn["outline"] = shapely.to_wkt(moved, 2)
                self._regions[region_name(old)] = region_name(drawn["outline"])
        return value

    def _area_outcome(self, region: str, entry: dict[str, Any]) -> Outcome:
        names = "answer", "map_score", "model", "model_version", "validation", "mpp"
        answer, score, model, version, validation, mpp = _AreaGrade.validate_python([entry["value"][n] for n in names])
        if score not in (None, *ISUP_OF_SCORE) or not region.isalnum():
            raise ValueError("it is not a Gleason score")
        return Outcome(
            Key(self._former, version, mpp, self._regions.get(region, region)),
            "graded",
            model=model,
            validation=validation,
            prediction=answer,
            totals=Totals(map_score=score),
            pipeline_version=1,
            made_ns=int(entry["written_ns"]),
        )
