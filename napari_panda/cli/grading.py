"""Grading in the terminal."""

from contextlib import closing
from functools import partial
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from napari_panda.batch.cohort import Cohort, opened_cohort
from napari_panda.batch.job import Options
from napari_panda.export import wording
from napari_panda.models.zoo.catalogue import BUNDLED, WINNER, installed_models
from napari_panda.review.out_folders import TABLE
from napari_panda.sample import sample_path
from napari_panda.slides.slide import open_slide
from napari_panda.terminal import console

BAR_WIDTH = 40


def grade_and_print(paths: list[Path], out: Path, options: Options, scheduler: str | None) -> bool:
    """Whether every slide was graded."""
    waiting = partial(console.print, f"Another run is writing to {out}. This one starts when it has ended.")
    with opened_cohort(paths, out, options, waiting) as cohort:
        _grade(cohort, len(paths), scheduler)
    console.print(f"Graded {cohort.graded} of {len(paths)}. The table is {out / TABLE}. {wording.RESEARCH_USE}.")
    return cohort.graded == len(paths)


def _grade(cohort: Cohort, slides: int, scheduler: str | None) -> None:
    console.print(f"Model “{cohort.spec.name}”: {cohort.spec.validation}")
    if cohort.spec.name == BUNDLED and WINNER not in installed_models():
        console.print(f"A far more accurate model is free for research: napari-panda models get {WINNER}")
    if done := slides - len(cohort.waiting):
        console.print(f"Up to date from an earlier run: {done} of {slides}.")
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    try:
        with bar, closing(cohort.grade(scheduler)) as lines:
            for line in bar.track(lines, len(cohort.waiting), description="Grading"):
                console.print(line)
    except KeyboardInterrupt:
        console.print("Stopped. The same command goes on from here.")
        raise


def print_sample() -> None:
    from napari_panda.grading.pipeline import grade

    with open_slide(sample_path()) as slide:
        result = grade(slide)
    assert result.answer
    console.print(f"Synthetic sample: {wording.headline(result.answer)}", *wording.cautions(result.answer), sep="\n")
    console.print(wording.plausible_grades(result.answer))
    for name, probability in zip(wording.GRADE_LABELS, result.answer.distribution, strict=True):
        console.print(f"  {name} {wording.percent(probability):>4} {'#' * round(BAR_WIDTH * probability)}")
    console.print(*result.notes, wording.model_line(result.provenance), f"{wording.RESEARCH_USE}.", sep="\n")
