"""Data sets of bags. A draw depends on its number alone, so runs repeat and resume exactly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from napari_panda.grading.gleason import ISUP_OF_SCORE, patterns_of
from napari_panda.models.distributions import PATTERNS
from training.data.cache import Entry
from training.data.masks import named_patterns
from training.data.sources import LabelledSlide
from training.fitting.inputs import Features, Pixels
from training.fitting.sampling import Picks, TilePool, balanced, shuffled
from training.recipe import Recipe, Stage
from training.tables import Label

UNKNOWN = -1
TILES_PER_SLIDE_AND_EPOCH = 64
MAX_VALIDATION_TILES = 1024


class Bags(NamedTuple):
    """The tiles of one or more bags, end to end. A mosaic is a bag of one image."""

    inputs: Tensor
    tissue: Tensor  # (tiles,)
    allowed: Tensor  # (tiles, 4): the classes that each may be
    sizes: Tensor  # (bags,)
    grade: Tensor  # (bags,)
    primary: Tensor  # (bags,)
    unlocated: Tensor  # (bags, 4): patterns that the score names and no tile is labelled with


def collate(items: Sequence[Bags]) -> Bags:
    return Bags(*(torch.cat(column) for column in zip(*items, strict=True)))


class BagDataset(Dataset[Bags]):
    def __init__(
        self, entries: Sequence[Entry], inputs: Pixels | Features, recipe: Recipe, stage: Stage, seed: int | None
    ) -> None:
        """With no `seed` this is a validation set: real data as it is, without augmentation."""
        self._inputs, self._recipe, self._stage, self._seed = inputs, recipe, stage, seed
        self._pool = TilePool(entries, recipe, inputs.first_grid_only or seed is None)
        self._slides = [(entry, entry.source.label) for entry in entries if isinstance(entry.source, LabelledSlide)]
        self._composed = stage.composed if len(self._pool.patterns) > 1 and seed is not None else 0
        self._even = recipe.balance is not None and seed is not None
        if self._even and self._slides:
            grades, labs = zip(*((label.isup, label.lab) for _, label in self._slides), strict=True)
            self._chances = balanced(np.ones(len(grades)), grades, labs, recipe.balance or 0)
        self._length = self._epoch_length()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> Bags:
        rng = np.random.default_rng([self._seed or 0, number])
        if self._stage.learn == "tiles":
            picks = self._pool.draw(rng) if self._even else self._pool.nth(self._in_turn(number, len(self._pool)))
            return self._bag(picks, None, rng)
        if rng.random() < self._composed or not self._slides:
            picks, score = self._pool.compose(rng)
            return self._bag(picks, Label("", ISUP_OF_SCORE[score], score), rng)
        count = len(self._slides)
        entry, label = self._slides[rng.choice(count, p=self._chances) if self._even else self._in_turn(number, count)]
        grids = entry.index().grid
        grid = 0 if self._seed is None or self._inputs.first_grid_only else rng.choice(np.unique(grids))
        return self._bag([(entry, np.flatnonzero(grids == grid))], label, rng)

    def _epoch_length(self) -> int:
        stage, pool = self._stage, self._pool
        if self._seed is None:
            return min(len(pool), MAX_VALIDATION_TILES) if stage.learn == "tiles" else len(self._slides)
        if stage.learn == "tiles":
            length = pool.capped(TILES_PER_SLIDE_AND_EPOCH) if self._even else len(pool)
            return (stage.draws or length) if len(pool.patterns) > 1 else 0
        return (stage.draws or len(self._slides)) if self._slides or self._composed else 0

    def _in_turn(self, number: int, count: int) -> int:
        lap, position = divmod(number, count)
        return int(shuffled(count, self._seed or 0, lap)[position])

    def _bag(self, picks: Picks, label: Label | None, rng: np.random.Generator) -> Bags:
        augmenting = None if self._seed is None else rng
        inputs = torch.cat([self._inputs.load(entry, positions, augmenting) for entry, positions in picks])
        if self._recipe.tiling.is_mosaic:
            tissue, allowed = np.ones(1, np.float32), np.ones((1, len(PATTERNS)), bool)
        else:
            tissue = np.concatenate([entry.index().tissue[positions] for entry, positions in picks])
            allowed = np.concatenate([entry.index().allowed[positions] for entry, positions in picks])
        unlocated = np.zeros(len(PATTERNS), bool)
        if label and label.gleason and label.isup:
            unlocated = named_patterns(label) & ~allowed[allowed.sum(axis=1) == 1].any(axis=0)
        primary = patterns_of(label.gleason)[0] if label and label.gleason else UNKNOWN
        per_bag = (len(inputs), label.isup if label else UNKNOWN, primary, unlocated.tolist())
        return Bags(inputs, torch.tensor(tissue), torch.tensor(allowed), *(torch.tensor([value]) for value in per_bag))


class EpochSampler(DistributedSampler[int]):
    """Each epoch takes the next run of draw numbers. Every device gets its share, of at least one batch."""

    def __init__(self, draws: BagDataset, batch: int, size: int, rank: int, advancing: bool = True) -> None:
        super().__init__(draws, size, rank)
        self._advancing = advancing
        self.num_samples = max(self.num_samples, batch)

    def __iter__(self) -> Iterator[int]:
        total = self.num_samples * self.num_replicas
        start = self.epoch * total if self._advancing else 0
        return iter(range(start + self.rank, start + total, self.num_replicas))
