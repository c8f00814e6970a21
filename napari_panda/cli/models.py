"""`napari-panda models`."""

import typer

from napari_panda.errors import ModelError
from napari_panda.terminal import console

app = typer.Typer(help="The installed models.", no_args_is_help=True)


@app.command("list")
def list_models() -> None:
    """Show the installed models."""
    from napari_panda.models.catalogue import installed_models
    from napari_panda.models.spec import read_spec

    for name, folder in installed_models().items():
        try:
            spec = read_spec(folder)
            lines = [spec.description, spec.validation, f"Licence: {spec.licence}", str(folder)]
        except ModelError as error:
            lines = [str(error)]
        console.print(name, *lines, sep="\n  ")
