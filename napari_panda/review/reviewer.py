"""Who is reviewing on this computer, and which predictions they have been shown."""

import getpass
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_panda.settings import change_settings, load_settings, user_folder


@dataclass(frozen=True)
class Reviewer:
    name: str
    blind: bool = False

    @classmethod
    def remembered(cls) -> "Reviewer":
        settings, login = load_settings(), "reviewer"
        with suppress(OSError, KeyError):
            login = getpass.getuser()
        return cls(settings.reviewer or login, settings.blind)

    def remember(self) -> None:
        change_settings(reviewer=self.name, blind=self.blind)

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


def carry_over_seen(former: str, fingerprint: str) -> None:
    """From a slide's earlier name to its present one, for every reviewer."""
    with suppress(OSError):
        for seen in (user_folder() / "seen").glob(f"*/{former}"):
            seen.with_name(fingerprint).touch()
