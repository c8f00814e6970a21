"""Fitting every fold through every stage of a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_panda.models.nn.network import Network
from training.cluster import Cluster
from training.data.cache import Entry, digest
from training.data.sources import TileSet
from training.errors import TrainingError
from training.fitting.bag_dataset import BagDataset
from training.fitting.inputs import Features, Pixels, cache_features
from training.fitting.learner import Learner
from training.fitting.stage import CURVES, WEIGHTS, run_stage
from training.fitting.start import Start, load_matching
from training.recipe import Recipe, Stage

TILE_PARTS = ("encoder", "pattern_head")


@dataclass
class FoldFit:
    fold: int
    training: list[Entry]
    validation: list[Entry]
    key: str  # names all that has shaped the weights so far
    loads: list[tuple[Path, tuple[str, ...]]] = field(default_factory=list)
    curves: dict[str, Path] = field(default_factory=dict)


@dataclass
class Ensemble:
    """Each stage's folder is named by its key, so finished work is found again and stale work never is."""

    recipe: Recipe
    start: Start
    folds: dict[str, int]
    work: Path
    cluster: Cluster

    def fit(self, entries: Sequence[Entry]) -> list[FoldFit]:
        fits = [self._split(fold, entries) for fold in range(self.recipe.folds.members or self.recipe.folds.count)]
        for name, stage in self.recipe.stages.items():
            if stage.out_of_fold:
                history = [fit.key for fit in fits]
                shared = self._out_of_fold_patterns(fits, entries, stage)
            for fit in fits:
                fit.key = digest(fit.key, self._settings(stage), history if stage.out_of_fold else None)
                self._run(fit, name, stage, shared if stage.out_of_fold else None)
        for fit in fits:
            learnt = {self.recipe.stages[name].learn for name in fit.curves}
            if ("slides" if self.recipe.slide_head else "tiles") not in learnt:
                needs = "labelled slides" if self.recipe.slide_head else "tiles of two classes, from masks or folders"
                raise TrainingError(f"Fold {fit.fold + 1} has nothing to learn from: this recipe needs {needs}.")
        return fits

    def network(self, fit: FoldFit) -> Network:
        network = self.start.network(fit.fold, self._seed(fit))
        for path, parts in fit.loads:
            load_matching(network, path, parts)
        return network

    def _split(self, fold: int, entries: Sequence[Entry]) -> FoldFit:
        settings = self.recipe.folds
        watched = (fold + settings.count // 2) % settings.count if settings.separate_validation else fold
        training = [entry for entry in entries if self.folds[entry.source.name] not in (fold, watched)]
        validation = [entry for entry in entries if self.folds[entry.source.name] == watched]
        data = [(entry.path.name, entry.source.lab, _label(entry)) for entry in training]
        origin = self.recipe.encoder, self.start.parent, self.start.spec.model_copy(update={"slide_head": None})
        return FoldFit(fold, training, validation, digest(fold, data, origin, self.recipe.seed, self.cluster.size))

    def _settings(self, stage: Stage) -> object:
        names = {"augmentation", "balance", "class_weights", "label_smoothing", "precision"}
        names |= {"slide_head", "primary_weight", "pattern_weight"} if stage.learn == "slides" else set()
        return stage.model_dump(exclude_defaults=True), self.recipe.model_dump(include=names, exclude_defaults=True)

    def _run(self, fit: FoldFit, name: str, stage: Stage, shared: dict[Path, Path] | None) -> None:
        folder = self.work / f"fold-{fit.fold + 1}-{name}-{fit.key[:10]}"
        title = f"Fold {fit.fold + 1}, stage “{name}”"
        if not self.cluster.first((folder / WEIGHTS).exists):
            if not len(BagDataset(fit.training, Pixels(self.recipe), self.recipe, stage, 0)):
                self.cluster.say(f"{title} is skipped: the data has no labels for it.")
                return
            self.cluster.say(title)
            network = self.network(fit)
            inputs: Pixels | Features = Pixels(self.recipe)
            if stage.frozen:
                entries = fit.training + fit.validation
                files = shared or cache_features(network, entries, self.recipe, self.cluster, stage.views, False)
                inputs = Features(files)
            seed = int(digest(self._seed(fit), name), 16) % 2**32
            training = BagDataset(fit.training, inputs, self.recipe, stage, seed)
            validation = BagDataset(fit.validation, inputs, self.recipe, stage, None)
            run_stage(Learner(network, self.recipe, stage), training, validation, folder, seed, self.cluster)
        fit.loads.append((folder / WEIGHTS, TILE_PARTS if stage.learn == "tiles" else ("",)))
        fit.curves[name] = folder / CURVES

    def _out_of_fold_patterns(self, fits: list[FoldFit], entries: Sequence[Entry], stage: Stage) -> dict[Path, Path]:
        """Sources that no member held out are dealt to the members in turn."""
        owners = [self.folds[entry.source.name] for entry in entries]
        owners = [fold if 0 <= fold < len(fits) else number % len(fits) for number, fold in enumerate(owners)]
        files: dict[Path, Path] = {}
        for fit in fits:
            own = [entry for entry, owner in zip(entries, owners, strict=True) if owner == fit.fold]
            files |= cache_features(self.network(fit), own, self.recipe, self.cluster, stage.views, as_patterns=True)
        return files

    def _seed(self, fit: FoldFit) -> int:
        return self.recipe.seed * 1000 + fit.fold


def _label(entry: Entry) -> object:
    source = entry.source
    return source.pattern if isinstance(source, TileSet) else (source.label.isup, source.label.gleason)
