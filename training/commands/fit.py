"""One run, from a folder of data to a model, its out-of-fold predictions and its report."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from napari_panda.files import replacing, write_csv, write_text
from napari_panda.grading.gleason import scores_of
from napari_panda.models.member import save_network
from napari_panda.models.model import Model
from napari_panda.models.spec import MemberSpec, ModelSpec
from napari_panda.models.zoo.writing import write_model
from training.cluster import Cluster
from training.data.cache import Entry, digest, fill_cache
from training.data.folds import assign_folds
from training.data.inventory import DataOptions, take_inventory
from training.data.sources import LabelledSlide
from training.errors import TrainingError
from training.fitting.ensemble import Ensemble, FoldFit
from training.fitting.familiar import fit_familiarity
from training.fitting.start import Start
from training.held_out.calibration import cross_fitted, out_of_fold_calibration
from training.held_out.cleaning import find_suspects, write_suspects
from training.held_out.predictions import grade_slides, score_labelled_tiles, to_predictions
from training.held_out.report import OUT_OF_FOLD, TEST_PREDICTIONS, HeldOut
from training.model_folder import figures_of, validation_line
from training.problems import report_problems
from training.provenance import describe_data, licence_of
from training.recipe import Recipe
from training.tables import Problem


@dataclass
class Run:
    recipe: Recipe
    data: DataOptions
    out: Path
    cluster: Cluster = field(default_factory=Cluster)
    cache: Path | None = None
    test_lab: str | None = None  # kept out of training, for the finished ensemble to be tested on
    overwrite: bool = False

    def fit(self) -> dict[str, Any]:
        """Returns the out-of-fold metrics, with those on the test lab under "test"."""
        self._start = Start(self.recipe)
        entries, testing, problems = self._prepare()
        self._folds = assign_folds([entry.source for entry in entries], self.recipe.folds.count, self.recipe.seed)
        self._claim_folder(entries)
        ensemble = Ensemble(self.recipe, self._start, self._folds, self.out / "work", self.cluster)
        trusted = entries
        for lap in range(self.recipe.cleaning.rounds + 1):
            fits = ensemble.fit(trusted)
            folders = [self._write_fold_model(ensemble, fit) for fit in fits]
            held_out = self._predict_out_of_fold(folders, entries)
            if lap < self.recipe.cleaning.rounds:
                trusted = self._cleaned(entries, held_out, lap + 1)
        calibration = out_of_fold_calibration(held_out.outcomes if self.recipe.calibrate else {}, held_out.labels)
        reported = held_out.outcomes
        if self.recipe.calibrate:
            reported = cross_fitted(held_out.outcomes, held_out.labels, out_of_fold_calibration)
        spec = self._spec(len(folders), entries).model_copy(update={"calibration": calibration})
        curves = {f"Fold {fit.fold + 1}, {name}": path for fit in fits for name, path in fit.curves.items()}
        title = f"{spec.name}: out of fold"
        metrics = self.cluster.first(
            lambda: held_out.report(self.out / OUT_OF_FOLD, title, reported, self.recipe, problems, curves)
        )
        figures = figures_of(metrics, "slides, cross-validated", "tiles of held-out slides")
        weights = [folder / "member-1.safetensors" for folder in folders]
        if testing:
            metrics["test"] = self._test(spec, weights, testing)
            lab = f"of {self.test_lab}, a lab kept out of training"
            figures = figures_of(metrics["test"], f"slides {lab}", f"tiles {lab}") + figures
        spec = spec.model_copy(
            update={"figures": figures, "validation": validation_line(figures, self.recipe.card.caveat)}
        )
        self.cluster.first(lambda: write_model(self.out / "model", spec, weights))
        self.cluster.say(f"The model is in {self.out / 'model'}, and its report is {self.out / 'report.html'}.")
        return metrics

    def _prepare(self) -> tuple[list[Entry], list[Entry], list[Problem]]:
        sources, problems = self.cluster.first(lambda: take_inventory(self.data))
        if self.recipe.tiling.is_mosaic:
            sources = [source for source in sources if isinstance(source, LabelledSlide)]
        tested = {s.name for s in sources if s.lab.casefold() == (self.test_lab or "").casefold() and self.test_lab}
        if self.test_lab and not tested:
            labs = ", ".join(sorted({source.lab for source in sources} - {""})) or "none"
            raise TrainingError(f"No data is from the lab “{self.test_lab}”. The labs are: {labs}.")
        entries, cutting_problems = fill_cache(self.cache or self.out / "cache", sources, self.recipe, self.cluster)
        problems += cutting_problems
        self.cluster.first(lambda: report_problems(problems, self.out / "problems.csv"))
        testing = [entry for entry in entries if entry.source.name in tested]
        shared = {entry.source.group for entry in testing} - {""}  # a patient in both labs would leak
        entries = [entry for entry in entries if entry.source.name not in tested and entry.source.group not in shared]
        if not entries:
            raise TrainingError("No usable slide or tile is left to train on.")
        return entries, testing, problems

    def _claim_folder(self, entries: Sequence[Entry]) -> None:
        """Never replace the model of a different run unasked."""
        key = digest(self.recipe, [(entry.path.name, getattr(entry.source, "label", 0)) for entry in entries])
        key_file = self.out / "work" / "run-key"
        differs = not key_file.exists() or key_file.read_text(encoding="utf-8") != key
        if self.cluster.first(lambda: differs and (self.out / "model").exists() and not self.overwrite):
            raise TrainingError(
                f"{self.out} holds a model from another recipe or other data. Choose another --out, or add --overwrite."
            )

        def write() -> None:
            write_text(key_file, key)
            fields = self.recipe.model_dump(mode="json")
            write_text(self.out / "recipe.yaml", yaml.safe_dump(fields, sort_keys=False, allow_unicode=True))
            rows = [{"image_id": name, "fold": fold + 1 or ""} for name, fold in self._folds.items()]
            write_csv(self.out / "folds.csv", ["image_id", "fold"], rows)

        self.cluster.first(write)

    def _spec(self, members: int, entries: Sequence[Entry] = ()) -> ModelSpec:
        recipe, parent, sources = self.recipe, self._start.parent, [entry.source for entry in entries]
        return ModelSpec(
            name=recipe.card.name or self.out.resolve().name,
            description=recipe.description,
            licence=licence_of(sources, recipe.card, parent),
            coarsest_mpp=recipe.coarsest_mpp,
            members=(MemberSpec(weights="w.safetensors", network=self._start.spec, flips=recipe.flips),) * members,
            data=describe_data(sources, recipe.card, parent),
            weaknesses=recipe.card.weaknesses,
        )

    def _write_fold_model(self, ensemble: Ensemble, fit: FoldFit) -> Path:
        folder = ensemble.work / f"fold-{fit.fold + 1}-model"

        def write() -> None:
            network = ensemble.network(fit)
            familiarity = fit_familiarity(network, self.recipe, fit.training, fit.validation, self.cluster.device)
            with replacing(ensemble.work / "member.safetensors") as draft:
                save_network(network, draft, self.recipe.half_weights, familiarity)
                write_model(folder, self._spec(1, fit.training), [draft])

        self.cluster.first(write)
        return folder

    def _predict_out_of_fold(self, folders: Sequence[Path], entries: Sequence[Entry]) -> HeldOut:
        parts = [
            self._predict(folder, [entry for entry in entries if self._folds[entry.source.name] == fold])
            for fold, folder in enumerate(folders)
        ]
        return reduce(operator.add, parts)

    def _predict(self, folder: Path, entries: Sequence[Entry]) -> HeldOut:
        """Slides that a parent model learned from are not held out, and so are not predicted."""
        model = Model(folder, self.cluster.device)
        new = [entry for entry in entries if not model.spec.data.includes(entry.source.fingerprints)]
        slides = [entry.source for entry in new if isinstance(entry.source, LabelledSlide) and self.recipe.slide_head]
        graded = grade_slides(model, slides, self.out / "work" / "graded", self.cluster)
        return HeldOut([slide.label for slide in slides], graded, *score_labelled_tiles(model, new, self.cluster))

    def _cleaned(self, entries: Sequence[Entry], held_out: HeldOut, lap: int) -> list[Entry]:
        """Every round judges the original labels, so a slide that was doubted wrongly comes back."""
        cleaning = self.recipe.cleaning
        predictions = to_predictions(held_out.outcomes)
        if not predictions:
            raise TrainingError("Label cleaning needs out-of-fold grades: a slide head, slides, and 2 or more folds.")
        suspects = find_suspects(held_out.labels, predictions, cleaning.gap)
        self.cluster.first(lambda: write_suspects(self.out / f"cleaning_round_{lap}.csv", suspects))
        self.cluster.say(f"Cleaning round {lap}: {len(suspects)} suspect labels to {cleaning.action}.")
        doubted = {suspect.image_id: suspect.predicted for suspect in suspects}
        kept = [entry for entry in entries if entry.source.name not in doubted or cleaning.action == "relabel"]
        return [_relabelled(e, doubted[e.source.name]) if e.source.name in doubted else e for e in kept]

    def _test(self, spec: ModelSpec, weights: Sequence[Path], testing: Sequence[Entry]) -> dict[str, Any]:
        folder = self.out / "work" / "ensemble"
        self.cluster.first(lambda: write_model(folder, spec, weights))
        tested = self._predict(folder, testing)
        title = f"{spec.name}: tested on {self.test_lab}"
        return self.cluster.first(
            lambda: tested.report(self.out / TEST_PREDICTIONS, title, tested.outcomes, self.recipe)
        )


def _relabelled(entry: Entry, isup: int) -> Entry:
    assert isinstance(entry.source, LabelledSlide)
    scores = scores_of(isup)
    label = replace(entry.source.label, isup=isup, gleason=scores[0] if len(scores) == 1 else None)
    return replace(entry, source=replace(entry.source, label=label))
