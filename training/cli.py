"""The commands of `python -m training`. Each imports what it needs, so that help and table work start quickly."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_panda.terminal import HELP_OPTIONS, console, run_app
from training.errors import TrainingError

if TYPE_CHECKING:
    from training.cluster import Cluster
    from training.data.inventory import DataOptions

app = typer.Typer(
    help="Train and evaluate prostate grading models.",
    no_args_is_help=True,
    add_completion=False,
    context_settings=HELP_OPTIONS,
)

Data = Annotated[
    Path, Option(help="PANDA's folder, slides with a table, reviewed slides, or tiles in folders by class.")
]
Reviewer = Annotated[str | None, Option(help="For reviewed slides: use only this reviewer's verdicts and regions.")]
Labels = Annotated[Path | None, Option(help="The CSV or Excel table of labels, if it is not the folder's only one.")]
Groups = Annotated[Path | None, Option(help="A table of image_id and group_id: duplicates that must share a fold.")]
Mpp = Annotated[float | None, Option(help="µm per pixel of the slides that state none, or of the tiles in --data.")]
Tiles = Annotated[list[str] | None, Option(metavar="DIR=MPP", help="More tiles in folders by class. Repeatable.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the recipe: slide_head.bins=60. Repeatable.")
]
Epochs = Annotated[int | None, Option(min=1, help="Epochs of every stage, in place of the recipe's.")]
Folds = Annotated[int | None, Option(min=1, help="Folds, and so members. With 1, nothing is held out.")]
Cache = Annotated[Path | None, Option(help="Where tiles are cached; runs can share it.", show_default="OUT/cache")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Devices = Annotated[int, Option(min=1, help="GPUs, or CPU processes, on each node. More than one uses DDP.")]
Nodes = Annotated[int, Option(min=1, help="Machines. They must share OUT and the cache.")]
Workers = Annotated[int | None, Option(min=0, help="Processes that load data, for each device.", show_default="auto")]


@app.command()
def fit(
    data: Data,
    out: Annotated[Path, Option(help="The run's folder. The model is written to OUT/model.")],
    recipe: Annotated[str, Option(help="A recipe's name (see `recipes`) or file.")] = "default",
    epochs: Epochs = None,
    folds: Folds = None,
    settings: Settings = None,
    labels: Labels = None,
    groups: Groups = None,
    mpp: Mpp = None,
    tiles: Tiles = None,
    reviewer: Reviewer = None,
    start_from: Annotated[str | None, Option(help="A model whose weights are the starting point.")] = None,
    test_lab: Annotated[str | None, Option(help="Keep this lab out of training, and test the ensemble on it.")] = None,
    seed: Annotated[int | None, Option(min=0, help="In place of the recipe's.")] = None,
    cache: Cache = None,
    device: Device = "auto",
    devices: Devices = 1,
    nodes: Nodes = 1,
    workers: Workers = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Cut the tiles on a dask cluster that sees the same files.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a different run's model in OUT.")] = False,
) -> None:
    """Train an ensemble. To resume an interrupted run, give the same command again."""
    from training.recipe import load_recipe

    chosen = load_recipe(recipe, _settings(settings, folds, seed=seed, start_from=start_from), epochs)
    options = _data_options(data, labels, groups, mpp, tiles, reviewer)
    from training.commands.fit import Run

    cluster = replace(_launch(device, devices, nodes, workers), scheduler=scheduler)
    Run(chosen, options, out, cluster, cache, test_lab, overwrite).fit()


@app.command()
def check(
    data: Data,
    labels: Labels = None,
    groups: Groups = None,
    mpp: Mpp = None,
    tiles: Tiles = None,
    reviewer: Reviewer = None,
) -> None:
    """List every problem in the data, without training. The exit code is 1 if there is any."""
    from training.data.inventory import take_inventory
    from training.problems import report_problems
    from training.provenance import describe_data
    from training.recipe import Card

    sources, problems = take_inventory(_data_options(data, labels, groups, mpp, tiles, reviewer))
    console.print(f"Usable: {describe_data(sources, Card(), None).description or 'nothing.'}")
    report_problems(problems)
    raise typer.Exit(bool(problems))


@app.command()
def recipes(name: Annotated[str | None, Argument(help="Print this recipe's file, to copy and edit.")] = None) -> None:
    """List the recipes."""
    from training.recipe import load_recipe, recipe_files

    files = recipe_files()
    if name is None:
        for known in files:
            console.print(f"{known:12} {load_recipe(known).description}")
    elif name in files:
        console.print(files[name].read_text(encoding="utf-8"), end="")
    else:
        raise TrainingError(f"There is no recipe “{name}”. Choose from: {', '.join(files)}.")


@app.command()
def evaluate(
    labels: Annotated[Path, Option(help="The CSV or Excel table of true grades.")],
    out: Annotated[Path, Option(help="The folder for metrics.json and report.html.")],
    predictions: Annotated[Path | None, Option(help="A table of predicted grades.")] = None,
    column: Annotated[str | None, Option(help="Its column of predicted grades, where several could be.")] = None,
    model: Annotated[str | None, Option(help="A model to grade --slides with, in place of --predictions.")] = None,
    slides: Annotated[Path | None, Option(help="The folder of slides for --model.")] = None,
    against: Annotated[Path | None, Option(help="A second system's predictions, for McNemar's test.")] = None,
    panel: Annotated[Path | None, Option(help="Readers' grades, one column each, for the permutation test.")] = None,
    mpp: Mpp = None,
    device: Device = "auto",
    seed: Annotated[int, Option(min=0, help="For the bootstrap and the permutations.")] = 0,
) -> None:
    """Measure predictions, or a model on slides that it has not seen."""
    from training import evaluation

    problems = []
    if slides and not predictions:
        from training.held_out.new_slides import predict_held_out

        predictions = out / "predictions.csv"
        problems = predict_held_out(model, slides, labels, mpp, device, predictions)
    elif not predictions or slides or model:
        raise TrainingError("Give either --predictions, or --model and --slides.")
    metrics = evaluation.evaluate(
        labels, predictions, out, column=column, against=against, panel=panel, seed=seed, problems=problems
    )
    console.print(evaluation.summary_table(metrics))
    console.print(f"The report is {out / 'report.html'}.")


@app.command()
def suspects(
    labels: Annotated[Path, Option(help="The table of labels.")],
    predictions: Annotated[Path, Option(help="Out-of-fold predictions.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    gap: Annotated[float, Option(min=0, help="How far from its label, in grades, a prediction casts doubt.")] = 1.6,
) -> None:
    """List the labels that predictions put in doubt, worst first."""
    from training.held_out.cleaning import find_suspects, write_suspects
    from training.problems import report_problems
    from training.tables import read_labels, read_predictions

    if out.resolve() in (labels.resolve(), predictions.resolve()):
        raise TrainingError(f"--out would replace {out}. Choose another file.")
    known, label_problems = read_labels(labels, keep_contradictions=True)
    predicted, prediction_problems = read_predictions(predictions)
    report_problems(label_problems + prediction_problems)
    found = find_suspects(known, predicted, gap)
    write_suspects(out, found)
    console.print(f"{len(found):,} suspect labels are listed in {out}.")


@app.command()
def calibrate(
    data: Annotated[Path, Option(help="A few dozen labelled slides from the new lab.")],
    out: Annotated[Path, Option(help="A new folder. The adapted model is written to OUT/model.")],
    model: Annotated[str | None, Option(help="The model to adapt.", show_default="the default model")] = None,
    sensitivity: Annotated[float | None, Option(min=0.01, max=1, help="The share of cancers to find.")] = None,
    labels: Labels = None,
    mpp: Mpp = None,
    device: Device = "auto",
) -> None:
    """Adapt a model's probabilities to a new lab, and set its operating point."""
    from training.commands.calibrate import adapt

    adapt(model, _data_options(data, labels, None, mpp, None), sensitivity, device, out)


@app.command()
def combine(
    models: Annotated[list[str], Argument(help="Two or more runs or models, of any recipes.")],
    out: Annotated[Path, Option(help="A new folder. The ensemble is written to OUT/model.")],
) -> None:
    """Join models into one ensemble. Runs on the same slides also give it figures and a calibration."""
    from training.commands.combine import combine_models

    combine_models(models, out)


@app.command()
def reproduce(
    data: Annotated[Path, Option(help="PANDA's folder.")],
    out: Annotated[Path, Option(help="The folder for the runs and the tables.")],
    table: Annotated[list[str] | None, Option(help="backbones, bins or test. Repeatable.", show_default="all")] = None,
    train_lab: Annotated[str, Option(help="The lab to cross-validate on.")] = "radboud",
    test_lab: Annotated[str, Option(help="The lab to test the ensembles on.")] = "karolinska",
    epochs: Epochs = None,
    folds: Folds = None,
    settings: Settings = None,
    groups: Groups = None,
    device: Device = "auto",
    devices: Devices = 1,
    nodes: Nodes = 1,
    workers: Workers = None,
    yes: Annotated[bool, Option("--yes", help="Start without asking. Needed with more than one device.")] = False,
) -> None:
    """Run the LDL paper's protocol, and print its tables beside the published figures."""
    from training.commands.reproduce import Reproduction

    options = _data_options(data, None, groups, None, None)
    plan = Reproduction(options, out, table or [], train_lab, test_lab, _settings(settings, folds), epochs)
    console.print(plan.cost())
    if not yes and devices * nodes > 1:
        raise TrainingError("Add --yes to start on more than one device.")
    if yes or typer.confirm("Start?", abort=True):
        plan.run(_launch(device, devices, nodes, workers))


def _settings(settings: list[str] | None, folds: int | None, **named: object) -> list[str]:
    changes = [f"{key}={json.dumps(value)}" for key, value in named.items() if value is not None]
    if folds is not None:
        changes += [f"folds.count={folds}", "folds.members=null"]
        changes += ["folds.separate_validation=false"] * (folds < 3)
    return changes + (settings or [])


def _data_options(
    data: Path,
    labels: Path | None,
    groups: Path | None,
    mpp: float | None,
    tiles: list[str] | None,
    reviewer: str | None = None,
) -> "DataOptions":
    from training.data.inventory import DataOptions

    folders = {}
    for text in tiles or []:
        folder, _, spacing = text.rpartition("=")
        try:
            folders[Path(folder).expanduser()] = float(spacing)
        except ValueError as error:
            raise TrainingError(f"--tiles takes DIR=MPP, such as tiles/zurich=0.23, not “{text}”.") from error
    return DataOptions(data, labels, groups, mpp, folders, reviewer)


def _launch(device: str, devices: int, nodes: int, workers: int | None) -> "Cluster":
    from napari_panda.models.runtime.allocator import keep_freed_memory
    from training.cluster import Cluster

    cluster = Cluster.launch(device, devices, nodes, workers)
    if cluster.accelerator == "cpu":
        keep_freed_memory()
    return cluster


def main() -> None:
    run_app(app, "python -m training")
