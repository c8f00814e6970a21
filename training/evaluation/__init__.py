"""Labels + predictions -> figures with intervals, comparisons and a report."""

from training.evaluation.agreement import qwk
from training.evaluation.comparison import mcnemar, panel_test
from training.evaluation.pairing import EvaluationError
from training.evaluation.report import write_report
from training.evaluation.run import evaluate
from training.evaluation.slides import measure
from training.evaluation.summary import summary_table
from training.evaluation.tiles import measure_tiles

__all__ = [
    "EvaluationError",
    "evaluate",
    "mcnemar",
    "measure",
    "measure_tiles",
    "panel_test",
    "qwk",
    "summary_table",
    "write_report",
]
