"""Writing a model's folder, with its card."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_panda.files import replacing
from napari_panda.models.spec import SPEC_FILE, Figure, ModelSpec
from training.errors import TrainingError

CARD = "README.md"
SLIDE_FIGURES = {"qwk": "QWK", "accuracy": "Accuracy", "sensitivity": "Sensitivity", "specificity": "Specificity"}
TILE_FIGURES = {"cancer_auc": "Tile cancer AUC", "pattern_qwk": "Tile pattern QWK", "accuracy": "Tile accuracy"}


def write_model(folder: Path, spec: ModelSpec, weights: Sequence[Path]) -> None:
    """`weights` holds each member's file, in order."""
    members = tuple(
        member.model_copy(update={"weights": f"member-{number}.safetensors"})
        for number, member in enumerate(spec.members, 1)
    )
    spec = spec.model_copy(update={"members": members})
    with replacing(folder) as draft:
        draft.mkdir()
        for member, path in zip(members, weights, strict=True):
            shutil.copyfile(path, draft / member.weights)
        (draft / SPEC_FILE).write_text(spec.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (draft / CARD).write_text(model_card(spec), encoding="utf-8")


def new_model_folder(out: Path) -> Path:
    if (out / "model").exists() or (out / SPEC_FILE).exists():
        raise TrainingError(f"{out} already holds a model. Choose another --out.")
    return out / "model"


def figures_of(metrics: Mapping[str, Any], slides: str, tiles: str = "") -> tuple[Figure, ...]:
    """`slides` and `tiles` say what was measured, after its count."""
    figures = [
        Figure(name=name, value=metrics[key], interval=metrics[f"{key}_ci"], measured_on=f"{metrics['n']:,} {slides}")
        for key, name in SLIDE_FIGURES.items()
        if metrics.get(key) is not None
    ]
    by_tile = metrics.get("tiles", {})
    figures += [
        Figure(name=name, value=by_tile[key], measured_on=f"{by_tile['n']:,} {tiles}")
        for key, name in TILE_FIGURES.items()
        if by_tile.get(key) is not None
    ]
    return tuple(figures)


def validation_line(figures: Sequence[Figure]) -> str:
    if not figures:
        return "Not validated."
    first = figures[0]
    interval = " (95% CI {:.2f}–{:.2f})".format(*first.interval) if first.interval else ""
    return f"{first.name} {first.value:.2f}{interval} on {first.measured_on}."


def model_card(spec: ModelSpec) -> str:
    kinds = dict.fromkeys(
        f"{network.encoder.architecture} on {network.tiling.layout}s of {network.tiling.tile_px} px tiles "
        f"at {network.tiling.mpp:g} µm/px"
        for network in (member.network for member in spec.members)
    )
    rows = [
        f"| {figure.name} | {figure.value:.3f} | {'{:.3f}–{:.3f}'.format(*figure.interval) if figure.interval else ''} "
        f"| {_plain(figure.measured_on)} |"
        for figure in spec.figures
    ]
    calibration = spec.calibration
    lines = [
        f"# {_plain(spec.name)}",
        f"{_plain(spec.description)} Research use, not for diagnosis.".strip(),
        f"- Members: {len(spec.members)} ({'; '.join(kinds)})\n"
        f"- Accepts: H&E prostate needle biopsies at {spec.coarsest_mpp:g} µm/px or finer\n"
        f"- Calibration: {_plain(calibration.fitted_on) or 'none'}\n"
        f"- Operating point: cancer is called from a probability of {calibration.operating_point:.3g}\n"
        f"- Licence: {_plain(spec.licence)}",
        "## Data",
        _plain(spec.data.description),
        "## Held-out figures",
        "\n".join(["| Figure | Value | 95% interval | Measured on |", "|---|---|---|---|", *rows]) if rows else "None.",
    ]
    if spec.weaknesses:
        lines += ["## Weaknesses", "\n".join(f"- {_plain(weakness)}" for weakness in spec.weaknesses)]
    return "\n\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"([\\`*<>\[\]|])", r"\\\1", " ".join(text.split()))
