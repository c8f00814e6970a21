"""A worklist as a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_panda.files import write_csv
from napari_panda.results.table import ANSWER_COLUMNS, LAST_COLUMNS, outcome_row
from napari_panda.review.worklist import Summary
from napari_panda.slides.finding import image_ids

_VERDICT = ("verdict", "verdict_isup", "reviewer", "signed", "blind", "comment")
_SOURCE = ("model", "fingerprint", "path", "model_version")
WORKLIST_COLUMNS = (*ANSWER_COLUMNS, "cores_confirmed", "case", *_VERDICT, "other_verdicts", *_SOURCE, *LAST_COLUMNS)


def write_worklist(path: Path, summaries: Sequence[Summary], cases: Mapping[Path, str]) -> None:
    """The model's columns are as in grades.csv, and the pathologist's stand apart from them."""
    rows = []
    for image_id, slide in zip(image_ids([slide.path for slide in summaries]), summaries, strict=True):
        row: dict[str, object] = {"status": "hidden" if slide.hidden else "ungraded"}
        row |= outcome_row(slide.outcome) if slide.outcome else {}
        row |= {"image_id": image_id, "case": cases[slide.path], "path": str(slide.path)}
        row |= {"fingerprint": slide.fingerprint, "map_score": slide.map_score, "positive_cores": None, "cores": None}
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
