"""The user's own folders, and the one file of their settings."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path, user_data_path
from pydantic import BaseModel, ConfigDict

from napari_panda.files import write_text

SETTINGS_FILE = "settings.json"


class Settings(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)  # a later version's settings are kept

    default_model: str | None = None  # None until the user chooses one
    reviewer: str | None = None  # None stands for their login name
    blind: bool = False
    winner_declined: bool = False  # the panel then folds its offer of that model away


def user_folder() -> Path:
    return Path(os.environ.get("NAPARI_PANDA_HOME") or user_data_path("napari-panda", appauthor=False))


def cache_folder() -> Path:
    return Path(os.environ.get("NAPARI_PANDA_CACHE") or user_cache_path("napari-panda", appauthor=False))


def load_settings() -> Settings:
    path = user_folder() / SETTINGS_FILE
    try:
        return Settings.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return _settings_of_0_1()
    except (OSError, ValueError):
        logging.getLogger(__name__).warning("%s cannot be read, so the default settings are used.", path)
        return Settings()


def change_settings(**changes: Any) -> None:
    write_text(
        user_folder() / SETTINGS_FILE, Settings(**load_settings().model_dump() | changes).model_dump_json(indent=1)
    )


def _settings_of_0_1() -> Settings:
    """Release 0.1.0 kept them in two files."""
    fields = {}
    with suppress(OSError, ValueError):
        fields["default_model"] = (user_folder() / "default-model.txt").read_text(encoding="utf-8").strip() or None
    with suppress(OSError, ValueError, LookupError, TypeError):
        reviewer = json.loads((user_folder() / "reviewer.json").read_bytes())
        return Settings(**fields, reviewer=reviewer["name"], blind=reviewer["blind"])
    return Settings(**fields)
