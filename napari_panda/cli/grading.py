"""Grading in the terminal."""

from contextlib import closing
from pathlib import Path

from rich.progress import track

from napari_panda.batch.cohort import TABLE, Options, grade_cohort
from napari_panda.export import wording
from napari_panda.grading.pipeline import grade
from napari_panda.models.model import load_model
from napari_panda.sample import sample_path
from napari_panda.slides.slide import open_slide
from napari_panda.terminal import console

BAR_WIDTH = 40


def grade_and_print(paths: list[Path], out: Path, model_name: str | None, device: str, options: Options) -> bool:
    """Whether every slide was graded."""
    model = load_model(model_name, device)
    console.print(f"Model “{model.name}” on {model.device}: {model.spec.validation}")
    graded = 0
    with closing(grade_cohort(paths, model, out, options)) as outcomes:
        for row, result in track(outcomes, "Grading", len(paths), console=console, transient=True):
            if result and (answer := result.answer):
                graded += 1
                summary = f"{wording.headline(answer)}, cancer {wording.percent(answer.cancer_probability)}."
                console.print(f"{row['image_id']}:", summary, *wording.cautions(answer), *result.notes)
            else:
                console.print(f"{row['image_id']}: {row['status']}. {row['message']}")
    console.print(f"Graded {graded} of {len(paths)}. The table is {out / TABLE}. {wording.RESEARCH_USE}.")
    return graded == len(paths)


def print_sample() -> None:
    with open_slide(sample_path()) as slide:
        result = grade(slide)
    assert result.answer
    console.print(f"Synthetic sample: {wording.headline(result.answer)}", *wording.cautions(result.answer), sep="\n")
    for name, probability in zip(wording.GRADE_LABELS, result.answer.distribution, strict=True):
        console.print(f"  {name} {wording.percent(probability):>4} {'#' * round(BAR_WIDTH * probability)}")
    console.print(*result.notes, wording.model_line(result.provenance), f"{wording.RESEARCH_USE}.", sep="\n")
