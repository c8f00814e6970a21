"""Tile labels for slides that have only a score: the network says where, and the score says what."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from napari_panda.grading.gleason import patterns_of
from napari_panda.models.distributions import PATTERNS
from training.data.cache import UNCERTAIN, Entry
from training.data.sources import LabelledSlide

MOSTLY_UNCERTAIN = 0.8  # a slide with more such tiles has no mask worth the name
SURE_CANCER, SURE_BENIGN = 0.6, 0.1
PRIMARY_SHARE, SECONDARY_SHARE = 0.55, 0.25  # of the tumour; the tiles between them stay unlabelled
MIN_TISSUE = 0.4


def lacks_tile_labels(entry: Entry) -> bool:
    scored = isinstance(entry.source, LabelledSlide) and entry.source.label.gleason is not None
    return scored and bool(np.mean(entry.index().classes == UNCERTAIN) > MOSTLY_UNCERTAIN)


def self_labelled(entry: Entry, logits_file: Path) -> Entry:
    assert isinstance(entry.source, LabelledSlide) and entry.source.label.gleason
    index, logits = entry.index(), np.load(logits_file)[0].astype(float)
    classes = np.full(len(index.tissue), UNCERTAIN, np.int8)
    count = len(logits)  # only the first grid has them
    classes[:count] = guess_classes(logits, index.allowed[:count, 0], entry.source.label.gleason)
    classes[index.tissue < MIN_TISSUE] = UNCERTAIN
    return replace(entry, guessed=classes.tobytes())


def guess_classes(logits: NDArray, may_be_benign: NDArray[np.bool_], score: str) -> NDArray[np.int8]:
    """The tumour's tiles are ranked between the score's two patterns, and each takes its end of the ranking."""
    primary, secondary = (PATTERNS.index(pattern) for pattern in patterns_of(score))
    cancer = np.where(may_be_benign, 1 - softmax(logits, axis=1)[:, 0], 1)
    classes = np.full(len(logits), UNCERTAIN, np.int8)
    if "5" not in score:  # scattered cells of pattern 5 are what a network misses
        classes[cancer < SURE_BENIGN] = 0
    tumour = np.flatnonzero(cancer > SURE_CANCER)
    ranked = tumour[np.argsort(logits[tumour, secondary] - logits[tumour, primary])]
    classes[ranked[: None if primary == secondary else round(PRIMARY_SHARE * len(ranked))]] = primary
    classes[ranked[round((1 - SECONDARY_SHARE) * len(ranked)) :]] = secondary
    return classes
