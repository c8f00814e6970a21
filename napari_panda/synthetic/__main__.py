"""`python -m napari_panda.synthetic`: draw the sample slide or a cohort."""

from pathlib import Path
from typing import Annotated

import typer

from napari_panda.synthetic.cohort import write_cohort
from napari_panda.synthetic.sample import write_sample

app = typer.Typer(add_completion=False)


@app.command()
def draw(
    path: Annotated[Path, typer.Argument(help="The sample's TIFF file, or the cohort's folder.")],
    cohort: Annotated[int | None, typer.Option(min=1, help="Write this many slides in PANDA's layout.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the cohort.")] = 0,
    length_mm: Annotated[float, typer.Option(help="Length of the cohort's cores.")] = 2.0,
    mpp: Annotated[float, typer.Option(help="Spacing of the cohort's slides, in µm per pixel.")] = 1.0,
) -> None:
    """Draw the synthetic sample slide, or a labelled cohort with --cohort."""
    try:
        if cohort is None:
            write_sample(path)
        else:
            write_cohort(path, slides=cohort, seed=seed, length_mm=length_mm, mpp=mpp)
    except (ValueError, OSError) as error:
        raise typer.BadParameter(str(error)) from error
    typer.echo(f"Wrote {path}")


if __name__ == "__main__":
    app()
