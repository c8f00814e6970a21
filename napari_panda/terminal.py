"""What the two command lines share."""

import sys
from collections.abc import Sequence

import typer
from rich.console import Console

from napari_panda.errors import PandaError

HELP_OPTIONS = {"help_option_names": ["--help", "-h"]}
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def run_app(app: typer.Typer, name: str, arguments: Sequence[str] | None = None) -> None:
    """Errors that the user can mend are shown as a message, without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a narrow code page must not end a run
    try:
        app(arguments, prog_name=name)
    except (PandaError, OSError) as error:
        sys.exit(f"Error: {error}")
