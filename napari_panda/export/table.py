"""The rows of grades.csv, and of a worklist's table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_panda.export.wording import NOT_A_BIOPSY
from napari_panda.files import write_csv
from napari_panda.grading.result import GradePrediction, Grading
from napari_panda.review.worklist import Summary
from napari_panda.slides.finding import image_ids

PROBABILITY_COLUMNS = tuple(f"p_isup_{grade}" for grade in range(6))
GRADE_COLUMNS = ("image_id", "status", "isup_grade", "gleason_score", *PROBABILITY_COLUMNS, "message")
AREA_COLUMNS = tuple(f"pattern_{pattern}_mm2" for pattern in "345")
_ANSWER = (*GRADE_COLUMNS, "p_cancer", "expected_grade", "map_score", "positive_cores", "cores")
COLUMNS = (*_ANSWER, "tissue_mm2", *AREA_COLUMNS, "model", "model_version", "fingerprint", "path")
_VERDICT = ("verdict", "verdict_isup", "reviewer", "signed", "blind", "comment")
WORKLIST_COLUMNS = (*_ANSWER, "cores_confirmed", "case", *_VERDICT, "other_verdicts", "model", "fingerprint", "path")


def result_row(result: Grading) -> dict[str, object]:
    measured, source = result.measurement, result.provenance
    row: dict[str, object] = {"tissue_mm2": round(measured.tissue_mm2, 3), "map_score": result.map_score}
    row |= {"model": source.model, "model_version": source.model_version, "fingerprint": source.slide}
    if result.tiles.patterns is not None:
        row |= {name: round(area, 3) for name, area in zip(AREA_COLUMNS, measured.pattern_mm2, strict=True)}
    if result.answer is None:
        return row | {
            "status": "refused",
            "message": f"{NOT_A_BIOPSY} If it is one, use --specimen biopsy. {result.warning}".strip(),
        }
    if result.tiles.patterns is not None:
        row["positive_cores"], row["cores"] = measured.positive_cores
    return row | _answer_row(result.answer) | {"message": " ".join(result.notes)}


def write_worklist(path: Path, summaries: Sequence[Summary], cases: Mapping[Path, str]) -> None:
    """The model's columns are as in grades.csv, and the pathologist's stand apart from them."""
    rows = []
    for image_id, slide in zip(image_ids([slide.path for slide in summaries]), summaries, strict=True):
        row: dict[str, object] = {"image_id": image_id, "case": cases[slide.path], "path": str(slide.path)}
        row |= {"status": "hidden" if slide.hidden else "refused" if slide.graded or slide.problem else "ungraded"}
        row |= {"message": slide.problem or " ".join(slide.notes), "map_score": slide.map_score, "model": slide.model}
        row |= {"fingerprint": slide.fingerprint} | (_answer_row(slide.answer) if slide.answer else {})
        if slide.positive_cores:
            row["positive_cores"], row["cores"] = slide.positive_cores
            row["cores_confirmed"] = slide.cores_confirmed
        if slide.verdicts:
            first, *others = slide.verdicts
            signed = first.time.isoformat(timespec="seconds")
            values = first.finding, first.isup, first.reviewer, signed, first.blind, first.comment
            row |= dict(zip(_VERDICT, values, strict=True))
            row["other_verdicts"] = "; ".join(f"{other.reviewer}: {other.finding}" for other in others)
        rows.append(row)
    write_csv(path, WORKLIST_COLUMNS, rows)


def _answer_row(answer: GradePrediction) -> dict[str, object]:
    return {
        "status": "graded",
        "isup_grade": answer.isup,
        "gleason_score": answer.gleason,
        **{name: round(value, 6) for name, value in zip(PROBABILITY_COLUMNS, answer.distribution, strict=True)},
        "p_cancer": round(answer.cancer_probability, 6),
        "expected_grade": round(answer.expected_grade, 4),
    }
