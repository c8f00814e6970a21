"""What the two command lines share."""

import sys
from collections.abc import Iterator, Sequence

import typer
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from napari_panda.errors import PandaError
from napari_panda.text import printable

HELP_OPTIONS = {"help_option_names": ["--help", "-h"]}


class _PlainConsole(Console):
    """Escape codes in a file's name or a model's card stay text."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


console = _PlainConsole(markup=False, emoji=False, highlight=False, soft_wrap=True)


def run_app(app: typer.Typer, name: str, arguments: Sequence[str] | None = None) -> None:
    """Errors that the user can mend are shown as a message, without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a narrow code page must not end a run
    try:
        app(arguments, prog_name=name)
    except (PandaError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
