"""The installed models, the user's choice among them, and finding a model's folder from its name."""

import os
import shutil
from pathlib import Path

from napari_panda.errors import ModelError
from napari_panda.models.spec import SPEC_FILE, Augmentation, model_version, read_spec, write_spec
from napari_panda.settings import change_settings, load_settings, user_folder

BUNDLED = "bundled"
WINNER = "panda-winner"
HUB_PREFIX = "hf-hub:"
ModelSource = str | os.PathLike[str] | None


def installed_models() -> dict[str, Path]:
    """The bundled model, then those in the user's data folder."""
    added = [path for path in sorted((user_folder() / "models").glob("[!.]*")) if path.is_dir()]
    bundled = {BUNDLED: Path(__file__).parents[1] / BUNDLED}
    return bundled | {path.name: path for path in added if path.name not in bundled}


def default_model() -> str:
    """The user's choice. Until they make one, the best that is installed."""
    return load_settings().default_model or (WINNER if WINNER in installed_models() else BUNDLED)


def version_of(source: ModelSource = None) -> str | None:
    """None for a model that is missing or damaged."""
    try:
        return model_version(locate_model(source))
    except ModelError:
        return None


def set_default_model(name: str) -> None:
    read_spec(_installed(name))
    change_settings(default_model=name)


def set_augmentation(name: str, augmentation: Augmentation) -> None:
    """It is part of the model, which gets another version, so that results with and without it are kept apart."""
    spec = read_spec(folder := _installed(name))
    if not spec.has_mosaics:
        raise ModelError(f"The model “{name}” sees no mosaics, so it has no test-time augmentation to switch.")
    write_spec(folder, spec.model_copy(update={"augmentation": augmentation}))


def remove_model(name: str) -> None:
    folder = _installed(name)
    if name == BUNDLED:
        raise ModelError("The bundled model is part of the program, and cannot be removed.")
    if name == default_model():
        change_settings(default_model=None)
    shutil.rmtree(folder)


def _installed(name: str) -> Path:
    installed = installed_models()
    if name not in installed:
        raise ModelError(f"No installed model is named “{name}”. There are: {', '.join(installed)}.")
    return installed[name]


def locate_model(source: ModelSource) -> Path:
    """Only an "hf-hub:" source touches the network. A training run's folder stands for the model in it."""
    installed = installed_models()
    if source is None:
        if (name := default_model()) not in installed:
            raise ModelError(f"The default model “{name}” is gone. Choose another: napari-panda models use {BUNDLED}")
        return installed[name]
    if isinstance(source, str) and source in installed:
        return installed[source]
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        return _download(source.removeprefix(HUB_PREFIX))
    folder = Path(source).expanduser()
    if source == WINNER and not folder.exists():
        raise ModelError(f"The model “{WINNER}” is not installed. Fetch it: napari-panda models get {WINNER}")
    if not folder.exists():
        raise ModelError(f"There is no model “{source}”. Give a model's folder, or one of: {', '.join(installed)}.")
    if folder.is_file():
        return folder.parent
    return folder / "model" if (folder / "model" / SPEC_FILE).exists() else folder


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        hf_hub_download(repository, SPEC_FILE)  # before any weights, in case this is some other kind of model
        return Path(snapshot_download(repository, allow_patterns=[SPEC_FILE, "*.safetensors", "*.md"]))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise ModelError(f"{HUB_PREFIX}{repository} could not be fetched as a napari-panda model: {error}") from error
