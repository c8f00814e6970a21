"""The protocol and tables of Nishio et al., Cancers 2023, 15(5):1535."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from napari_panda.files import write_csv
from training.cluster import Cluster
from training.commands.fit import Run
from training.data.inventory import DataOptions
from training.data.slide_folder import find_table
from training.errors import TrainingError
from training.evaluation import mcnemar, measure
from training.evaluation.wording import interval, number
from training.held_out.report import OUT_OF_FOLD, TEST_PREDICTIONS
from training.recipe import Recipe, load_recipe
from training.tables import Label, read_labels, read_predictions

# The first-place PANDA team, whose code the paper builds on, took 18 hours a fold on a Titan RTX.
REFERENCE_HOURS, REFERENCE_MOSAICS, REFERENCE_SIDE = 18, 30 * 8493, 1536


@dataclass(frozen=True)
class System:
    title: str
    recipe: str
    settings: tuple[str, ...]
    published: dict[str, tuple[float, float]]  # QWK and accuracy, by the file of predictions that they compare with


def _ldl(
    backbone: int, bins: int, cross_validated: tuple[float, float], test: tuple[float, float] | None = None
) -> System:
    settings = f"encoder.name=efficientnet_b{backbone}", f"slide_head.bins={bins}"
    published = {OUT_OF_FOLD: cross_validated} | ({TEST_PREDICTIONS: test} if test else {})
    return System(f"LDL B{backbone}, D = {bins}", "paper", settings, published)


SYSTEMS = {
    "baseline": System("Baseline", "baseline", (), {OUT_OF_FOLD: (0.820, 0.545), TEST_PREDICTIONS: (0.240, 0.247)}),
    "b0-d18": _ldl(0, 18, (0.817, 0.646)),
    "b1-d18": _ldl(1, 18, (0.836, 0.663)),
    "b2-d18": _ldl(2, 18, (0.840, 0.667)),
    "b3-d18": _ldl(3, 18, (0.850, 0.680), (0.301, 0.249)),
    "b4-d18": _ldl(4, 18, (0.840, 0.663)),
    "b5-d18": _ldl(5, 18, (0.832, 0.654)),
    "b3-d12": _ldl(3, 12, (0.842, 0.609)),
    "b3-d30": _ldl(3, 30, (0.835, 0.683)),
    "b3-d60": _ldl(3, 60, (0.839, 0.700), (0.364, 0.407)),
}
TABLES = {
    "backbones": (OUT_OF_FOLD, ["baseline", *(f"b{number}-d18" for number in range(6))]),
    "bins": (OUT_OF_FOLD, ["baseline", "b3-d12", "b3-d18", "b3-d30", "b3-d60"]),
    "test": (TEST_PREDICTIONS, ["baseline", "b3-d18", "b3-d60"]),
}


class Reproduction:
    def __init__(
        self,
        data: DataOptions,
        out: Path,
        tables: list[str],
        train_lab: str,
        test_lab: str,
        settings: list[str],
        epochs: int | None,
    ) -> None:
        if unknown := [name for name in tables if name not in TABLES]:
            raise TrainingError(f"There is no table “{unknown[0]}”. Choose from: {', '.join(TABLES)}.")
        self._data, self._out, self._train_lab, self._test_lab = data, out, train_lab, test_lab
        self._tables = {name: TABLES[name] for name in tables or TABLES}
        names = dict.fromkeys(name for _, systems in self._tables.values() for name in systems)
        self._recipes: dict[str, Recipe] = {
            name: load_recipe(SYSTEMS[name].recipe, [*SYSTEMS[name].settings, *settings], epochs) for name in names
        }
        self._labels = read_labels(find_table(data.folder))[0]
        for lab in (train_lab, test_lab):
            if not self._labels_of(lab):
                raise TrainingError(f"No slide in {data.folder} is from the lab “{lab}”.")

    def cost(self) -> str:
        recipe = next(iter(self._recipes.values()))
        folds, slides = recipe.folds.count, len(self._labels_of(self._train_lab))
        fits = len(self._recipes) * folds
        mosaics = len(self._recipes) * slides * max(folds - 1, 1) * sum(s.epochs for s in recipe.stages.values())
        side = recipe.tiling.tile_px * recipe.tiling.sheet_side
        hours = REFERENCE_HOURS * mosaics / REFERENCE_MOSAICS * (side / REFERENCE_SIDE) ** 2
        return (
            f"This is {fits} fits ({len(self._recipes)} systems × {folds} folds) on {slides:,} slides: "
            f"{mosaics:,} training passes over a {side} px mosaic.\n"
            f"At the rate that PANDA's winners report for EfficientNet-B1 on a Titan RTX, that takes {hours:,.1f} "
            "GPU-hours; larger backbones take longer. Finished fits are not repeated."
        )

    def run(self, cluster: Cluster) -> None:
        for name, recipe in self._recipes.items():
            cluster.say(f"\n{SYSTEMS[name].title}")
            tested = "test" in self._tables and name in self._tables["test"][1]
            labs = (self._train_lab, self._test_lab) if tested else (self._train_lab,)
            data = replace(self._data, labs=labs)
            Run(recipe, data, self._out / name, cluster, self._out / "cache", self._test_lab if tested else None).fit()
        for name in self._tables:
            cluster.say(cluster.first(partial(self._tabulate, name)))

    def _tabulate(self, name: str) -> Table:
        file, systems = self._tables[name]
        lab = self._test_lab if file == TEST_PREDICTIONS else self._train_lab
        labels = self._labels_of(lab)
        graded = {key: read_predictions(self._out / key / file, column="published_grade")[0] for key in systems}
        headers = "System", "n", "QWK (95% CI)", "Published", "Accuracy", "Published", "McNemar p"
        how = "the ensemble tested on" if file == TEST_PREDICTIONS else "cross-validated on"
        table = Table(*headers, title=Text(f"{name}: {how} {lab}"), caption="McNemar's test is against the baseline.")
        rows: list[dict[str, Any]] = []
        for key in systems:
            figures, (qwk, accuracy) = measure(labels, graded[key]), SYSTEMS[key].published[file]
            p = None if key == "baseline" else mcnemar(labels, graded["baseline"], graded[key])["p"]
            low, high = figures["qwk_ci"] or (None, None)
            row = {"system": SYSTEMS[key].title, "n": figures["n"], "qwk": figures["qwk"], "qwk_low": low}
            row |= {"qwk_high": high, "published_qwk": qwk, "accuracy": figures["accuracy"]}
            rows.append(row | {"published_accuracy": accuracy, "mcnemar_p": p})
            ours = f"{number(figures['qwk'])} ({interval(figures['qwk_ci'])})"
            others = map(number, (qwk, figures["accuracy"], accuracy))
            table.add_row(row["system"], f"{row['n']:,}", ours, *others, "" if p is None else f"{p:.2g}")
        write_csv(self._out / f"{name}.csv", list(rows[0]), rows)
        return table

    def _labels_of(self, lab: str) -> list[Label]:
        return [label for label in self._labels if label.lab.casefold() == lab.casefold()]
