"""A run's held-out results, and the files that report them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_panda.results.outcome import Outcome
from napari_panda.terminal import console
from training.evaluation import measure_tiles, summary_table, write_report
from training.held_out.cleaning import find_suspects, write_suspects
from training.held_out.predictions import (
    HELD_OUT_RECORD,
    Outcomes,
    measure_outcomes,
    to_predictions,
    ungraded,
    write_predictions,
    write_record,
)
from training.recipe import Recipe
from training.tables import Label, Problem

OUT_OF_FOLD = "out_of_fold.csv"
TEST_PREDICTIONS = "test/predictions.csv"


@dataclass(frozen=True)
class HeldOut:
    labels: list[Label]
    outcomes: dict[str, Outcome]
    tile_classes: NDArray
    tile_scores: NDArray

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.labels + other.labels,
            self.outcomes | other.outcomes,
            np.concatenate([self.tile_classes, other.tile_classes]),
            np.concatenate([self.tile_scores, other.tile_scores]),
        )

    def report(
        self,
        table: Path,
        title: str,
        outcomes: Outcomes,
        recipe: Recipe,
        problems: Sequence[Problem] = (),
        curves: Mapping[str, Path] | None = None,
    ) -> dict[str, Any]:
        """Write the predictions to `table`, and beside it the metrics, the report and the suspect labels.

        `outcomes` are this run's own, under the calibration that is to be reported.
        """
        predictions = to_predictions(outcomes)
        metrics = measure_outcomes(self.labels, outcomes, recipe.seed) if predictions else {}
        if len(self.tile_classes):
            metrics["tiles"] = measure_tiles(self.tile_classes, self.tile_scores)
        if metrics:
            console.print(title, summary_table(metrics))
        else:
            metrics["notes"] = ["Nothing that the model had never seen was held out, so there are no figures."]
        metrics["problems"] = [asdict(problem) for problem in (*problems, *ungraded(outcomes))]
        write_predictions(table, outcomes)
        write_record(table.with_name(HELD_OUT_RECORD), self.labels, outcomes)
        suspects = find_suspects(self.labels, predictions, recipe.cleaning.gap) if predictions else []
        write_suspects(table.with_name("suspect_labels.csv"), suspects)
        write_report(table.parent, metrics, title=title, curves=curves)
        return metrics
