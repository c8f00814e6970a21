"""The commands. Each imports what it needs, so that the viewer never loads torch, nor grading Qt."""

import gc
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_panda.cli import models
from napari_panda.errors import PandaError
from napari_panda.sample import sample_path
from napari_panda.terminal import HELP_OPTIONS, console, run_app

app = typer.Typer(
    help="Grade prostate biopsy slides. Research use, not for diagnosis.\n\n"
    "With no command, `napari-panda [SLIDE | FOLDER ...]` opens the viewer.",
    add_completion=False,
    context_settings=HELP_OPTIONS,
)
app.add_typer(models.app, name="models")


def _show_version(wanted: bool) -> None:
    if wanted:
        console.print(f"napari-panda {version('napari-panda')}")
        raise typer.Exit


@app.callback()
def _options(_: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False) -> None:
    pass


@app.command()
def view(
    paths: Annotated[list[Path] | None, Argument(help="Slides or folders.", show_default="a synthetic sample")] = None,
) -> None:
    """Open the viewer with the grading panel."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & {
        name for name, value in os.environ.items() if value
    }:
        if paths:
            raise PandaError("There is no display for the viewer. Use `napari-panda grade PATH --out DIR` instead.")
        from napari_panda.cli.grading import print_sample

        console.print("There is no display for the viewer, so the synthetic sample is graded here.\n")
        print_sample()
    else:
        gc.disable()  # until the window is open
        from napari_panda.viewer.binding import require_qt

        require_qt()
        from napari_panda.viewer.window import run_viewer

        run_viewer(paths or [sample_path()])


@app.command()
def grade(
    paths: Annotated[list[Path], Argument(help="Slides, or folders to search for them.")],
    out: Annotated[Path, Option(help="The folder for grades.csv and each slide's JSON and GeoJSON.")],
    model: Annotated[str | None, Option(help="A model's name, its folder, or hf-hub:owner/name.")] = None,
    mpp: Annotated[float | None, Option(help="µm per pixel of every slide, in place of what the files state.")] = None,
    default_mpp: Annotated[float | None, Option(help="µm per pixel of only those slides that state none.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    report: Annotated[bool, Option("--report", help="Also write a one-page HTML report for each slide.")] = False,
    specimen: Annotated[
        Literal["biopsy", "other"] | None,
        Option(help="Only a needle biopsy gets a slide grade.", show_default="from the tissue's shape"),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over a dask cluster that sees the same files.")
    ] = None,
) -> None:
    """Grade slides without the viewer. The same command resumes. The exit code is 0 only if every one was graded."""
    from napari_panda.batch.job import Options
    from napari_panda.cli.grading import grade_and_print
    from napari_panda.slides.finding import find_slides
    from napari_panda.slides.slide import check_spacing

    spacings = [given for given in (mpp, default_mpp) if given is not None]
    for spacing in spacings:
        check_spacing(spacing)
    if not (slides := find_slides(paths, with_pictures=bool(spacings))):
        raise PandaError(f"No slides were found in {', '.join(map(str, paths))}.")
    options = Options(model, device, mpp, specimen, report, default_mpp)
    raise typer.Exit(0 if grade_and_print(slides, out, options, scheduler) else 1)


def main() -> None:
    arguments = sys.argv[1:]
    has_command = bool(arguments) and arguments[0] in ("view", "grade", "models", "--help", "-h", "--version")
    run_app(app, "napari-panda", arguments if has_command else ["view", *arguments])
