"""Fit the calibration of panda-winner: `python -m benchmarks.winner_calibration winner_out_of_fold.csv`

The table is the team's own (output/model/final_1/local_preds_final_1_efficientnet-b1.csv in their repository).
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from napari_panda.grading.decision import recalibrated
from napari_panda.grading.result import GradePrediction
from napari_panda.models.distributions import GRADES
from napari_panda.models.spec import Calibration, Figure
from napari_panda.models.zoo.winner import CALIBRATION_FILE
from napari_panda.results.outcome import Key, Outcome
from napari_panda.terminal import console
from training.evaluation import summary_table
from training.evaluation.wording import CALL_FIGURES
from training.held_out.conformal import with_guarantees
from training.held_out.predictions import measure_outcomes
from training.model_folder import figures_of
from training.tables import read_labels

KNOTS = [0.0, 0.02, 0.05, 0.1, 0.25, *np.linspace(0.5, 5, 19).tolist()]  # most benign slides score near 0


def main(table: Path) -> None:
    rows, outcomes = pd.read_csv(table), {}
    for _, held_out in rows.groupby("kfold"):
        calibration = fitted(rows.drop(held_out.index))
        for image_id, output in zip(held_out.image_id, _between(held_out.probs_raw, GRADES), strict=True):
            shares = tuple(output)
            raw = GradePrediction(0, None, shares, shares, (shares,), None, 0, 1.0, 0.5)
            outcomes[image_id] = Outcome(Key(), "graded", prediction=recalibrated(raw, calibration))
    metrics = measure_outcomes(read_labels(table, keep_contradictions=True)[0], outcomes)
    console.print(summary_table(metrics))
    measured_on = "out-of-fold scores of an earlier B1 network, cross-validated"
    figures = [figure for figure in figures_of(metrics, measured_on) if figure.name in CALL_FIGURES.values()]
    figures.append(
        Figure(name="Calibration error", value=metrics["calibration_error"], measured_on=figures[0].measured_on)
    )
    content = {"calibration": fitted(rows).model_dump(), "figures": [figure.model_dump() for figure in figures]}
    CALIBRATION_FILE.write_text(json.dumps(content) + "\n", encoding="utf-8")


def fitted(rows: pd.DataFrame) -> Calibration:
    """Multinomial logistic regression, piecewise linear in the score."""
    regression = LogisticRegression(C=10, fit_intercept=False, max_iter=2000)
    regression.fit(_between(rows.probs_raw, KNOTS), rows.isup_grade)
    calibration = Calibration(
        score_map=dict(zip(KNOTS, regression.coef_.T.round(3).tolist(), strict=True)),
        decoding="rounded_mean",
        fitted_on=f"a map from the summed score, fitted on {len(rows):,} out-of-fold scores of an earlier B1 network",
    )
    # It decides nothing here, but tells a close call.
    at_half = 1 - calibration.applied(np.array([0.5, 0.5, 0, 0, 0, 0]))[0]
    calibration = calibration.model_copy(update={"operating_point": round(float(at_half), 4)})
    return with_guarantees(calibration, _between(rows.probs_raw, GRADES), rows.isup_grade.to_numpy())


def _between(scores: pd.Series, knots: list[float] | NDArray) -> NDArray:
    """Each score, split between the two knots around it."""
    return np.column_stack([np.interp(scores, knots, peak) for peak in np.eye(len(knots))])


if __name__ == "__main__":
    typer.run(main)
