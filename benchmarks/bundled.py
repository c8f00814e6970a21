"""Further figures for a run of the bundled recipe: `python -m benchmarks.bundled RUN PANDA_FOLDER`

The folder's content.csv says which slides hold only patches of one class.
"""

import csv
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import typer

import napari_panda as panda
from napari_panda.slides.blocks import resample
from napari_panda.slides.source import Rgb
from napari_panda.synthetic import write_slide
from napari_panda.terminal import console
from training.evaluation import measure, summary_table
from training.tables import Label, Prediction, read_labels, read_predictions

SCAN_MPP = 0.97


def main(run: Path, data: Path) -> None:
    labels, predictions = read_labels(data / "train.csv")[0], read_predictions(run / "out_of_fold.csv")[0]
    with (data / "content.csv").open(encoding="utf-8") as file:
        whole = {row["image_id"] for row in csv.DictReader(file) if row["content"] != "patches"}
    biopsies = [label for label in labels if label.image_id in whole]
    for title, part in (("All slides", labels), ("Whole biopsies", biopsies)):
        for system, grades in (("model", predictions), ("lab alone", from_lab_alone(labels))):
            console.print(f"{title}, {system}", summary_table(measure(part, grades) | {"by_lab": {}}))
    model = panda.load_model(run)
    changes = [largest_change(model, data / "train_images" / f"{label.image_id}.tiff") for label in biopsies]
    console.print("Largest change of expected grade when turned, mirrored or resampled:", np.sort(changes).round(2))


def from_lab_alone(labels: Sequence[Label]) -> list[Prediction]:
    """Each slide gets its lab's mean grade."""
    means = {lab: np.mean([one.isup for one in labels if one.lab == lab]) for lab in {label.lab for label in labels}}
    return [Prediction(label.image_id, round(means[label.lab])) for label in labels]


def largest_change(model: panda.Model, path: Path) -> float:
    with panda.open_slide(path) as slide:
        result = panda.grade(slide, model)
        mpp = max(slide.known_mpp, SCAN_MPP)
        corner, far = result.tiles.bounds[:, :2].min(axis=0) - 37, result.tiles.bounds[:, 2:].max(axis=0) + 37
        width, height = ((far - corner) / mpp).astype(int)
        image = slide.read(corner[0], corner[1], width, height, mpp)
    other = 1.4 if mpp > 1.5 else 2.0
    rescanned = resample(image, round(width * mpp / other), round(height * mpp / other))
    turns: list[Callable[[Rgb], Rgb]] = [np.rot90, np.fliplr]
    variants = [(turn(image), mpp) for turn in turns] + [(rescanned, other)]
    assert result.answer
    return max(abs(_expected_grade(model, *variant) - result.answer.expected_grade) for variant in variants)


def _expected_grade(model: panda.Model, image: Rgb, mpp: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_slide(Path(folder) / "slide.tiff", np.ascontiguousarray(image), mpp, quality=95)
        with panda.open_slide(Path(folder) / "slide.tiff") as slide:
            answer = panda.grade(slide, model).answer
    assert answer
    return answer.expected_grade


if __name__ == "__main__":
    typer.run(main)
