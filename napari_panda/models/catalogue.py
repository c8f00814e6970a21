"""Finding a model's folder from its name."""

import os
from pathlib import Path

from platformdirs import user_data_path

from napari_panda.errors import ModelError
from napari_panda.models.spec import SPEC_FILE

BUNDLED = "bundled"
HUB_PREFIX = "hf-hub:"
ModelSource = str | os.PathLike[str] | None


def user_folder() -> Path:
    return Path(os.environ.get("NAPARI_PANDA_HOME") or user_data_path("napari-panda", appauthor=False))


def installed_models() -> dict[str, Path]:
    """The bundled model, then those in the user's data folder."""
    added = sorted((user_folder() / "models").glob(f"[!.]*/{SPEC_FILE}"))
    bundled = {BUNDLED: Path(__file__).with_name(BUNDLED)}
    return bundled | {path.parent.name: path.parent for path in added if path.parent.name not in bundled}


def locate_model(source: ModelSource) -> Path:
    """Only an "hf-hub:" source touches the network. A training run's folder stands for the model in it."""
    installed = installed_models()
    if source is None:
        return installed[BUNDLED]
    if isinstance(source, str) and source in installed:
        return installed[source]
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        return _download(source.removeprefix(HUB_PREFIX))
    folder = Path(source).expanduser()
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
