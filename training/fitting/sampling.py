"""Choosing what to learn from next: evenly over classes and labs, or once each as the data comes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score, patterns_of, scores_of
from napari_panda.models.distributions import PATTERNS, normalised
from training.data.cache import Entry
from training.data.sources import TileSet
from training.recipe import Recipe

Picks = list[tuple[Entry, NDArray[np.intp]]]
COMPOSED_TILES = (16, 600)
FEWEST_OF_A_PATTERN = 3


def balanced(weights: NDArray, classes: Sequence[int], labs: Sequence[str], balance: float) -> NDArray[np.float64]:
    """Chances that make classes equally likely. Within one, labs go from their own share (0) to even (1)."""
    _, class_of = np.unique(classes, return_inverse=True)
    _, cell_of = np.unique([f"{name} {lab}" for name, lab in zip(classes, labs, strict=True)], return_inverse=True)
    weights = weights / np.bincount(cell_of, weights)[cell_of] ** balance
    weights = weights / np.bincount(class_of, weights)[class_of]
    return weights / weights.sum()


@lru_cache(maxsize=4)
def shuffled(count: int, seed: int, lap: int) -> NDArray[np.intp]:
    return np.random.default_rng([seed, lap]).permutation(count)


class TilePool:
    """The tiles that have one certain class. It holds counts, not tiles."""

    def __init__(self, entries: Sequence[Entry], recipe: Recipe, first_grid_only: bool) -> None:
        self._first_grid_only = first_grid_only
        patterns = recipe.pattern_head.classes if recipe.pattern_head else ()
        wanted = [PATTERNS.index(pattern) for pattern in patterns]
        counted = [(entry, name, len(self._positions(entry, name))) for entry in entries for name in wanted]
        self._parts = [(entry, name) for entry, name, count in counted if count]
        self._counts = np.array([count for _, _, count in counted if count], int)
        self._ends = self._counts.cumsum()
        self._classes = np.array([name for _, name in self._parts], int)
        self.patterns = {PATTERNS[name] for name in self._classes}
        # Tiles of one slide resemble each other, so their worth grows slower than their number.
        worth = [
            len(entry.source.paths) if isinstance(entry.source, TileSet) and not entry.source.group else count**0.5
            for (entry, _), count in zip(self._parts, self._counts, strict=True)
        ]
        labs = [entry.source.lab for entry, _ in self._parts]
        chances = balanced(np.array(worth), list(self._classes), labs, recipe.balance or 0) if labs else np.zeros(0)
        self._chances = normalised(chances * np.array(recipe.class_weights)[self._classes])

    def __len__(self) -> int:
        return int(self._counts.sum())

    def capped(self, most: int) -> int:
        """The number of tiles, counting at most `most` of each class on a slide."""
        loose = np.array([entry.source.fingerprint is None for entry, _ in self._parts], bool)
        return int(np.where(loose, self._counts, self._counts.clip(max=most)).sum())

    def nth(self, number: int) -> Picks:
        part = int(self._ends.searchsorted(number, side="right"))
        entry, name = self._parts[part]
        return [(entry, self._positions(entry, name)[[number - self._ends[part]]])]

    def draw(self, rng: np.random.Generator) -> Picks:
        entry, name = self._parts[rng.choice(len(self._parts), p=self._chances)]
        return [(entry, rng.choice(self._positions(entry, name), 1))]

    def compose(self, rng: np.random.Generator) -> tuple[Picks, str]:
        """A biopsy of a random grade, made of labelled tiles, and its score by the Gleason rule."""
        scores = [score for score in ISUP_OF_SCORE if set(patterns_of(score)) <= self.patterns]
        grade = rng.choice(sorted({ISUP_OF_SCORE[score] for score in scores}))
        options = [score for score in scores_of(grade) if score in scores]
        commonness = np.array([4.0 if score in ("4+4", "4+5") else 1.0 for score in options])
        primary, secondary = patterns_of(rng.choice(options, p=commonness / commonness.sum()))
        size = np.exp(rng.uniform(*np.log(COMPOSED_TILES)))
        tumour = size * min(1, np.exp(rng.uniform(np.log(0.05), np.log(1.5)))) if primary else 0
        minor = max(FEWEST_OF_A_PATTERN, round(tumour * rng.uniform(0.08, 0.45)))
        counts = {0: round(size - tumour) if 0 in self.patterns else 0}
        if primary:
            counts |= {secondary: minor}
            counts[primary] = counts.get(primary, 0) + max(minor + 1, round(tumour) - minor)
        picks = [pick for pattern, count in counts.items() if count for pick in self._take(pattern, count, rng)]
        return picks, biopsy_score([counts.get(pattern, 0) for pattern in PATTERNS[1:]])

    def _take(self, pattern: int, count: int, rng: np.random.Generator) -> Picks:
        """From as few slides as will do, since a real biopsy's tiles share their slide's quirks."""
        chances = self._chances * (self._classes == PATTERNS.index(pattern))
        picks: Picks = []
        while count:
            entry, name = self._parts[rng.choice(len(self._parts), p=chances / chances.sum())]
            picks.append((entry, rng.permutation(self._positions(entry, name))[:count]))
            count -= len(picks[-1][1])
        return picks

    def _positions(self, entry: Entry, name: int) -> NDArray[np.intp]:
        index = entry.index()
        return np.flatnonzero((index.classes == name) & ((index.grid == 0) | (not self._first_grid_only)))
