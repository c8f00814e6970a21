"""Writing a model's folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from napari_panda.files import replacing
from napari_panda.models.spec import ModelSpec, write_spec
from napari_panda.models.zoo.card import model_card

CARD = "README.md"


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
        write_spec(draft, spec)
        (draft / CARD).write_text(model_card(spec), encoding="utf-8")
