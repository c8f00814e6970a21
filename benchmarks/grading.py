"""Time from an open slide to its result, with the model loaded: `python -m benchmarks.grading SLIDE... [--model M]`"""

import statistics
import time
from pathlib import Path

import typer

import napari_panda as panda
from napari_panda.terminal import console


def main(slides: list[Path], model: str | None = None, repeats: int = 3) -> None:
    loaded = panda.load_model(model)
    for path in slides:
        firsts, totals = [], []
        for _ in range(repeats):
            with panda.open_slide(path) as slide:
                started, first = time.perf_counter(), None
                for step in panda.grade_steps(slide, loaded):
                    if first is None and step.tiles:
                        first = time.perf_counter() - started
                totals.append(time.perf_counter() - started)
                firsts.append(first or 0)
        assert step.tiles
        times = f"first tiles {statistics.median(firsts):.2f} s, result {statistics.median(totals):.2f} s"
        console.print(f"{path.name[:24]:24} {step.tiles.area_mm2.sum():5.1f} mm²: {times}")


if __name__ == "__main__":
    typer.run(main)
