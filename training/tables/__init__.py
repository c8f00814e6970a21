"""Users' CSV and Excel tables -> labels, predictions, groups and readers' grades, with every bad row reported."""

from napari_panda.tables.problems import Problem, TableError
from training.tables.groups import read_groups
from training.tables.labels import Label, read_labels
from training.tables.panel import Panel, read_panel
from training.tables.predictions import Prediction, PredictionTable, read_prediction_table, read_predictions

__all__ = [
    "Label",
    "Panel",
    "Prediction",
    "PredictionTable",
    "Problem",
    "TableError",
    "read_groups",
    "read_labels",
    "read_panel",
    "read_prediction_table",
    "read_predictions",
]
