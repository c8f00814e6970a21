"""Adding a model to the user's own folder, from where it then loads by name and offline."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from napari_panda.errors import ModelError
from napari_panda.files import replacing
from napari_panda.models.model import Model, load_members
from napari_panda.models.runtime.devices import choose_device
from napari_panda.models.spec import SPEC_FILE, read_spec
from napari_panda.models.zoo import winner, winner_files
from napari_panda.models.zoo.catalogue import WINNER, installed_models, locate_model
from napari_panda.models.zoo.writing import write_model
from napari_panda.settings import cache_folder, user_folder


def install_steps(source: str) -> Iterator[float | str]:
    """Yields the share done, and last the installed model's name. Until then nothing is installed.

    `source` is panda-winner, a folder with its published files, a model's folder, or "hf-hub:owner/name".
    """
    if winner_files.is_winner(source):
        yield from _install_winner(None if source == WINNER else Path(source).expanduser())
        yield WINNER
        return
    yield 0.0
    model = Model(locate_model(source), "cpu")
    name, present = _name_for(model)
    if not present:
        with replacing(user_folder() / "models" / name) as draft:
            draft.mkdir()
            for file in (SPEC_FILE, *(member.weights for member in model.spec.members)):
                shutil.copyfile(model.folder / file, draft / file)
    yield name


def _install_winner(folder: Path | None) -> Iterator[float]:
    """Half the work is fetching the files. The rest is each network's first load, which compiles it for this CPU."""
    downloads, names = cache_folder() / "downloads" / WINNER, list(winner.SHARES)
    with tempfile.TemporaryDirectory() as scratch, replacing(user_folder() / "models" / WINNER) as draft:
        weights = [Path(scratch) / name for name in names]
        for number, name in enumerate(names):
            if folder is None:
                yield from ((number + done) / len(names) / 2 for done in winner_files.fetch(name, downloads))
            winner.convert(name, winner_files.read_checked(folder or downloads, name), weights[number])
        write_model(draft, winner.winner_spec(), weights)
        for number, _ in enumerate(load_members(draft, read_spec(draft), choose_device(None)), 1):
            yield 0.5 + number / len(names) / 2
    shutil.rmtree(downloads, ignore_errors=True)


def _name_for(model: Model) -> tuple[str, bool]:
    """A name that no different model has, and whether this very model is there already."""
    stem = re.sub(r"[^\w-]+", "-", model.name).strip("-")[:60] or "model"
    installed = {name.casefold(): (name, folder) for name, folder in installed_models().items()}
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        if name.casefold() in installed:
            known, folder = installed[name.casefold()]
            with suppress(ModelError):
                if Model(folder, "cpu").version == model.version:
                    return known, True
        elif name.casefold() != WINNER:
            break
    return name, False
