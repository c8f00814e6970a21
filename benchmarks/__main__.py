"""Every speed figure, each beside its peer: `python -m benchmarks PANDA_FOLDER [ROW ...]`"""

import tempfile
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed.common import Bench
from napari_panda.terminal import console

ROWS = ("mosaics", "folder", "click", "panning", "launch", "reviewing", "epoch", "limits", "agreement")


def main(
    data: Annotated[Path, typer.Argument(help="A folder in PANDA's layout.")],
    rows: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(ROWS)}.", show_default="all")] = None,
    keep: Annotated[Path | None, typer.Option(help="Keep the slides and models that it writes here.")] = None,
) -> None:
    """Rows with a window need a display of 1920 × 1080. Peers come with the `benchmark` extra."""
    if unknown := set(rows or ()) - set(ROWS):
        raise typer.BadParameter(f"There is no row {', '.join(unknown)}.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data.absolute(), (keep or Path(scratch)).absolute())
        for name in rows or ROWS:
            console.print(name, style="bold")
            for line in import_module(f"benchmarks.speed.{name}").measure(bench):
                console.print(f"  {line}")


if __name__ == "__main__":
    typer.run(main)
