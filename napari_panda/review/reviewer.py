"""Who is reviewing on this computer, and which predictions they have been shown."""

import getpass
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from napari_panda.files import write_text
from napari_panda.models.zoo.catalogue import user_folder


@dataclass(frozen=True)
class Reviewer:
    name: str
    blind: bool = False

    @classmethod
    def remembered(cls) -> "Reviewer":
        with suppress(OSError, ValueError):
            return TypeAdapter(cls).validate_json((user_folder() / "reviewer.json").read_bytes())
        with suppress(OSError, KeyError):
            return cls(getpass.getuser())
        return cls("reviewer")

    def remember(self) -> None:
        write_text(user_folder() / "reviewer.json", TypeAdapter(Reviewer).dump_json(self).decode())

    def has_seen(self, fingerprint: str) -> bool:
        return self._seen_file(fingerprint).exists()

    def note_seen(self, fingerprint: str) -> None:
        """Turning blind mode on afterwards does not make a verdict blind."""
        with suppress(OSError):
            if not (path := self._seen_file(fingerprint)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()

    def _seen_file(self, fingerprint: str) -> Path:
        return user_folder() / "seen" / hashlib.sha256(self.name.casefold().encode()).hexdigest()[:16] / fingerprint
