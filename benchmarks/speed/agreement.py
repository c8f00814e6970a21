"""How far the fast paths move a grade's probability from plain 32-bit PyTorch's, over a folder of real slides."""

import os
from collections.abc import Iterator

import numpy as np

import napari_panda as panda
from benchmarks.speed.common import Bench


def measure(bench: Bench) -> Iterator[str]:
    """For the default model, and for those that BENCHMARK_MODELS lists."""
    for name in [None, *filter(None, os.environ.get("BENCHMARK_MODELS", "").split(os.pathsep))]:
        models, changes = [panda.load_model(name, fast=fast) for fast in (True, False)], []
        for path in bench.real:
            with panda.open_slide(path) as slide:
                fast, plain = (panda.grade(slide, model, grade_only=True).distribution for model in models)
            changes.append(np.abs(np.array(fast) - np.array(plain)).max())
        yield f"{models[0]}: at most {max(changes):.2g} on {len(changes)} slides, median {np.median(changes):.2g}"
