"""Running one stage with Lightning, resumably."""

import logging
import warnings
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint, RichProgressBar
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch.utils.data import DataLoader

from napari_panda.files import replacing, write_csv
from napari_panda.models.member import save_network
from napari_panda.terminal import console
from training.cluster import Cluster
from training.errors import TrainingError
from training.fitting.bag_dataset import BagDataset, EpochSampler, collate
from training.fitting.learner import Learner

WEIGHTS = "weights.safetensors"
CURVES = "curves.csv"
CHECKPOINT = "resume"
CURVE_COLUMNS = ("epoch", "train_loss", "val_loss", "train_accuracy", "val_accuracy")


class Curves(Callback):
    """One row an epoch. The rows live in the checkpoint, since Lightning's CSV logger starts afresh on resuming."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: list[dict[str, float]] = []

    def on_train_epoch_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        row = {name: round(float(value), 5) for name, value in trainer.callback_metrics.items()}
        if not torch.tensor(row["train_loss"]).isfinite():
            raise TrainingError("Training diverged: the loss is not a number. Lower the stage's learning_rate.")
        self._rows.append({"epoch": trainer.current_epoch + 1, **row})
        if trainer.is_global_zero:
            write_csv(self._path, [name for name in CURVE_COLUMNS if name in self._rows[0]], self._rows)
            figures = ", ".join(f"{name} {row[name]:.3f}" for name in CURVE_COLUMNS if name in row)
            console.print(f"  Epoch {trainer.current_epoch + 1} of {trainer.max_epochs}: {figures}")

    def on_exception(self, trainer: lightning.Trainer, _: lightning.LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt) and trainer.is_global_zero:
            console.print("Stopped. The same command goes on from the last whole epoch.")

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self._rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._rows = state_dict["rows"]


class Reseed(Callback):
    """Dropout and the choice of gradient tiles start each epoch from a seed, so a resumed run equals a whole one."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def on_train_batch_start(self, trainer: lightning.Trainer, _: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0:
            torch.manual_seed(hash((self._seed, trainer.current_epoch, trainer.global_rank)) % 2**32)


def run_stage(
    learner: Learner, training: BagDataset, validation: BagDataset, folder: Path, seed: int, cluster: Cluster
) -> None:
    """Leaves WEIGHTS and CURVES in `folder`. Given the same folder again, it goes on from the last whole epoch."""
    stage = learner.stage
    checkpoint = folder / f"{CHECKPOINT}.ckpt"
    workers = cluster.loader_workers
    # zarr's event loop does not survive a fork.
    loading: dict[str, Any] = {"collate_fn": collate, "num_workers": workers}
    loading |= {"multiprocessing_context": "spawn", "persistent_workers": True} if workers else {}
    sampler = EpochSampler(training, stage.batch, cluster.size, cluster.rank)
    train_loader = DataLoader(training, stage.batch, sampler=sampler, drop_last=True, **loading)
    sampler = EpochSampler(validation, 1, cluster.size, cluster.rank, advancing=False)
    validation_loader = DataLoader(validation, stage.batch, sampler=sampler, **loading) if len(validation) else None
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)  # advice on settings that are chosen here on purpose
        warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
        warnings.filterwarnings("ignore", ".*LeafSpec.*")  # raised by Lightning's own use of torch
        trainer = lightning.Trainer(
            accelerator=cluster.accelerator,
            devices=cluster.devices,
            num_nodes=cluster.nodes,
            strategy=DDPStrategy(find_unused_parameters=True) if cluster.size > 1 else "auto",
            precision=_precision(learner.recipe.precision, cluster, stage.frozen),
            max_epochs=stage.epochs,
            accumulate_grad_batches=stage.accumulate,
            callbacks=[
                Reseed(seed),
                Curves(folder / CURVES),
                ModelCheckpoint(folder, CHECKPOINT, enable_version_counter=False, save_on_train_epoch_end=True),
                *([RichProgressBar()] if console.is_terminal else []),
            ],
            enable_progress_bar=console.is_terminal,
            logger=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
        )
        resuming = cluster.first(checkpoint.exists)
        if resuming:
            cluster.say("Resuming from the last whole epoch.")
        trainer.fit(learner, train_loader, validation_loader, ckpt_path=checkpoint if resuming else None)

    def finish() -> None:
        with replacing(folder / WEIGHTS) as draft:
            save_network(learner.network, draft)
        checkpoint.unlink()

    cluster.first(finish)


def _precision(wanted: str, cluster: Cluster, frozen: bool) -> Any:
    """Mixed precision on CUDA. On a CPU it helps some encoders and slows others, so there it must be asked for."""
    if frozen or (wanted == "auto" and cluster.accelerator != "cuda"):
        return "32-true"
    if wanted != "auto":
        return wanted
    return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
