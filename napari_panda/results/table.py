"""An outcome as a row of a table, the same from the command line, the viewer and training."""

from typing import Any

from napari_panda.results.outcome import Outcome

PROBABILITY_COLUMNS = tuple(f"p_isup_{grade}" for grade in range(6))
GRADE_COLUMNS = ("image_id", "status", "isup_grade", "gleason_score", *PROBABILITY_COLUMNS, "message")
ANSWER_COLUMNS = (*GRADE_COLUMNS, "p_cancer", "expected_grade", "map_score", "positive_cores", "cores")
AREA_COLUMNS = tuple(f"pattern_{pattern}_mm2" for pattern in "345")
LAST_COLUMNS = ("call", "isup_low", "isup_high", "reason")  # of every table
COLUMNS = (*ANSWER_COLUMNS, "tissue_mm2", *AREA_COLUMNS, "model", "model_version", "fingerprint", "path", *LAST_COLUMNS)


def outcome_row(outcome: Outcome, advice: str = "") -> dict[str, Any]:
    """`advice` follows the reason why there is no grade."""
    totals = outcome.totals
    row: dict[str, Any] = {"status": outcome.status, "reason": outcome.reason, "map_score": totals.map_score}
    row["message"] = " ".join(filter(None, [outcome.message, advice, *outcome.notes]))
    row |= {"model": outcome.model, "model_version": outcome.key.model_version, "fingerprint": outcome.key.slide}
    if totals.tissue_mm2 is not None:
        row["tissue_mm2"] = round(totals.tissue_mm2, 3)
    row |= {name: round(area, 3) for name, area in zip(AREA_COLUMNS, totals.pattern_mm2 or (), strict=False)}
    row |= dict(zip(("positive_cores", "cores"), totals.cores or (), strict=False))
    if answer := outcome.answer:
        row |= {"isup_grade": answer.isup, "gleason_score": answer.gleason, "published_grade": answer.published_grade}
        row |= {name: round(value, 6) for name, value in zip(PROBABILITY_COLUMNS, answer.distribution, strict=True)}
        row |= {"call": answer.call, "isup_low": answer.isup_range[0], "isup_high": answer.isup_range[1]}
        row |= {"p_cancer": round(answer.cancer_probability, 6), "expected_grade": round(answer.expected_grade, 4)}
    return row
