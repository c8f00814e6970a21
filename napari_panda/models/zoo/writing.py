"""Writing a model's folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from napari_panda.files import replacing
from napari_panda.models.spec import FORMAT_VERSION, SPEC_FILE, ModelSpec
from napari_panda.models.zoo.card import model_card

CARD = "README.md"


def write_model(folder: Path, spec: ModelSpec, weights: Sequence[Path]) -> None:
    """`weights` holds each member's file, in order."""
    members = tuple(
        member.model_copy(update={"weights": f"member-{number}.safetensors"})
        for number, member in enumerate(spec.members, 1)
    )
    spec = spec.model_copy(update={"members": members, "format_version": FORMAT_VERSION})
    with replacing(folder) as draft:
        draft.mkdir()
        for member, path in zip(members, weights, strict=True):
            shutil.copyfile(path, draft / member.weights)
        (draft / SPEC_FILE).write_text(spec.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (draft / CARD).write_text(model_card(spec), encoding="utf-8")
