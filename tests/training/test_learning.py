"""A tiny network learns synthetic biopsies, whose patterns are distinct. This checks the code, not accuracy."""

import json

import pandas as pd

from napari_panda.synthetic import write_cohort
from tests.helpers import TINY

SETTINGS = [*TINY, "flips=1", "stages.tiles.epochs=6", "stages.tiles.draws=1024", "stages.tiles.learning_rate=3e-3"]
SETTINGS += ["stages.slides=null", "stages.head.epochs=4", "stages.head.draws=1024", "label_smoothing=0"]
AUGMENTATIONS = "shift zoom rotation stain brightness contrast saturation hue gamma blur sharpen resolution compression"
SETTINGS += [f"augmentation.{name}=0" for name in AUGMENTATIONS.split()]


def test_training_learns_to_grade_slides_that_it_has_not_seen(command, tmp_path):
    write_cohort(data := tmp_path / "data", slides=48, seed=1, length_mm=0.9, width_mm=0.3, mpp=2.0)
    labels = pd.read_csv(data / "train.csv")
    labels.loc[30:, "data_provider"] = "new"
    labels.to_csv(data / "train.csv", index=False)
    options = ["--folds=1", "--test-lab=new", "--device=cpu", *(f"--set={setting}" for setting in SETTINGS)]
    assert not command("fit", "--data", data, "--out", tmp_path / "run", *options)
    metrics = json.loads((tmp_path / "run" / "test" / "metrics.json").read_bytes())
    assert (metrics["n"], metrics["qwk"] > 0.7, metrics["tiles"]["cancer_auc"] > 0.9) == (18, True, True)
