"""Where a new model goes, and what it says of its validation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_panda.models.spec import SPEC_FILE, Figure
from training.errors import TrainingError
from training.evaluation.wording import CALL_FIGURES

SLIDE_FIGURES = {"qwk": "QWK", "accuracy": "Accuracy", "sensitivity": "Sensitivity", "specificity": "Specificity"}
TILE_FIGURES = {"cancer_auc": "Tile cancer AUC", "pattern_qwk": "Tile pattern QWK", "accuracy": "Tile accuracy"}


def new_model_folder(out: Path) -> Path:
    if (out / "model").exists() or (out / SPEC_FILE).exists():
        raise TrainingError(f"{out} already holds a model. Choose another --out.")
    return out / "model"


def figures_of(metrics: Mapping[str, Any], slides: str, tiles: str = "") -> tuple[Figure, ...]:
    """`slides` and `tiles` say what was measured, after its count."""
    figures = [
        Figure(
            name=name, value=metrics[key], interval=metrics.get(f"{key}_ci"), measured_on=f"{metrics['n']:,} {slides}"
        )
        for key, name in (SLIDE_FIGURES | CALL_FIGURES).items()
        if metrics.get(key) is not None
    ]
    labs = metrics.get("by_lab", {})
    figures += [
        Figure(name=f"QWK, {lab}", value=part["qwk"], interval=part["qwk_ci"], measured_on=f"{part['n']:,} {slides}")
        for lab, part in labs.items()
        if len(labs) > 1 and part["qwk"] is not None
    ]
    by_tile = metrics.get("tiles", {})
    figures += [
        Figure(name=name, value=by_tile[key], measured_on=f"{by_tile['n']:,} {tiles}")
        for key, name in TILE_FIGURES.items()
        if by_tile.get(key) is not None
    ]
    return tuple(figures)


def validation_line(figures: Sequence[Figure], caveat: str = "") -> str:
    if not figures:
        return f"Not validated. {caveat}".strip()
    first = figures[0]
    interval = " (95% CI {:.2f}–{:.2f})".format(*first.interval) if first.interval else ""
    name = first.name.replace("QWK", "Weighted kappa")  # pathologists read this line
    return f"{name} {first.value:.2f}{interval} on {first.measured_on}. {caveat}".strip()
