"""All the outcomes of one slide, and which of them is on show."""

from collections.abc import Callable

from napari_panda.results.outcome import Outcome
from napari_panda.results.store import latest, load_outcomes
from napari_panda.review.review_store import ReviewStore


class SlideResults:
    def __init__(self, store: ReviewStore | None, chosen_model: Callable[[], str | None]) -> None:
        """`chosen_model` gives the version of the model whose results are preferred. Without a store, none are kept."""
        self._store, self.chosen_model = store, chosen_model
        self._loaded: dict[str, dict[str, Outcome]] = {}  # by region, and then by id
        self.picked: Outcome | None = None  # shown in place of the chosen model's
        self.setback: Outcome | None = None  # the last try's, if it is not one to store

    def reload(self) -> bool:
        """Take in what other windows and `napari-panda grade` have saved. Returns whether there was anything."""
        return any([self._load(region) for region in list(self._loaded)])  # noqa: C419

    def add(self, outcome: Outcome, packed: bytes | None = None) -> None:
        """Raises ReviewError if it cannot be saved. It is shown all the same."""
        self.setback = None if outcome.is_lasting else outcome
        if outcome.is_lasting:
            self._of(outcome.key.region)[outcome.id] = outcome
            if self._store:
                self._store.save_outcome(outcome, packed)

    def all(self, region: str = "") -> list[Outcome]:
        """The latest for each model and spacing, the newest first."""
        return list(latest(self._of(region).values()).values())[::-1]

    def by_id(self, name: str | None) -> Outcome | None:
        return self._of("").get(name or "")

    @property
    def count(self) -> int:
        """Of the outcomes that have been looked at or added."""
        return sum(map(len, self._loaded.values()))

    def current(self, mpp: float | None) -> Outcome | None:
        return self.picked or self.usual(mpp)

    def usual(self, mpp: float | None, region: str = "") -> Outcome | None:
        """At that spacing: the chosen model's, or else the newest."""
        fitting = [outcome for outcome in self.all(region) if outcome.key.mpp == mpp]
        chosen = self.chosen_model() if len(fitting) > 1 else None
        return next((outcome for outcome in fitting if outcome.key.model_version == chosen), next(iter(fitting), None))

    def _of(self, region: str) -> dict[str, Outcome]:
        if region not in self._loaded:
            self._loaded[region] = {}
            self._load(region)
        return self._loaded[region]

    def _load(self, region: str) -> bool:
        if not self._store:
            return False
        known = self._loaded[region]
        files = [file for file in self._store.result_files(region) if file.stem.partition("-")[2] not in known]
        found = load_outcomes(files, self._store.warn)
        found += [one for one in self._store.unsaved if one.key.region == region and one.id not in known]
        known |= {outcome.id: outcome for outcome in found}
        return bool(found)
