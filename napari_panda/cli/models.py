"""`napari-panda models`."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_panda.errors import ModelError
from napari_panda.terminal import console

app = typer.Typer(help="List, add and choose models.", no_args_is_help=True)
Name = Annotated[str, Argument(help="An installed model's name.")]


@app.command("list")
def list_models() -> None:
    """Show the installed models with their cards."""
    from rich.markdown import Markdown

    from napari_panda.models.spec import read_spec
    from napari_panda.models.zoo.card import model_card
    from napari_panda.models.zoo.catalogue import WINNER, default_model, installed_models

    installed = installed_models()
    for name, folder in installed.items():
        console.print(f"{name}{' (default)' * (name == default_model())}: {folder}\n", style="bold")
        try:
            console.print(Markdown(model_card(read_spec(folder)), hyperlinks=False), "", soft_wrap=False)
        except ModelError as error:
            console.print(f"{error}\n")
    if WINNER not in installed:
        console.print(f"{WINNER} is not installed. Fetch it with: napari-panda models get {WINNER}")


@app.command()
def get(
    name: Annotated[
        str, Argument(help="panda-winner, a folder of its published files, a model's folder, or hf-hub:owner/name.")
    ],
    yes: Annotated[bool, Option("--yes", help="Accept the model's licence without being asked.")] = False,
) -> None:
    """Add a model. It is copied to your own folder, and then loads by name and offline."""
    from rich.progress import Progress

    from napari_panda.models.zoo.catalogue import default_model
    from napari_panda.models.zoo.winner_files import TERMS, is_winner

    if is_winner(name):
        console.print(TERMS)
        if not yes:
            typer.confirm("Accept these terms?", abort=True)
    from napari_panda.models.zoo.installing import install_steps

    with Progress(console=console, transient=True) as progress:
        task = progress.add_task("Adding the model", total=1)
        for step in install_steps(name):
            if not isinstance(step, str):
                progress.update(task, completed=step)
    advice = (
        "It is the default." if step == default_model() else f"To make it the default: napari-panda models use {step}"
    )
    console.print(f"Installed as {step}. {advice}")


@app.command()
def use(name: Name) -> None:
    """Make a model the default, in the viewer, the command line and the library."""
    from napari_panda.models.zoo.catalogue import set_default_model

    set_default_model(name)
    console.print(f"The default model is {name}.")


@app.command()
def augment(
    name: Name, when: Annotated[Literal["on", "off", "gpu"], Argument(help="Always, never, or only on a GPU.")]
) -> None:
    """Set a mosaic model's test-time augmentation: two grids and eight views, which is 16 times the work."""
    from napari_panda.models.zoo.catalogue import set_augmentation

    set_augmentation(name, when)
    console.print(f"Test-time augmentation of {name}: {when}.")


@app.command()
def remove(name: Name) -> None:
    """Delete an added model's copy from your own folder."""
    from napari_panda.models.zoo.catalogue import remove_model

    remove_model(name)
    console.print(f"Removed {name}.")
