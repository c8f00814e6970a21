"""The processes of one run. All of them run the same code, and share the work and one file system."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import joblib
from rich.progress import track

from napari_panda.terminal import console
from training.errors import TrainingError

T = TypeVar("T")
LONGEST_WAIT = timedelta(hours=12)  # one process may cut or grade its share long after another


@dataclass
class Cluster:
    accelerator: str = "cpu"
    devices: int = 1
    nodes: int = 1
    rank: int = 0
    device: str = "cpu"
    workers: int | None = None  # that load data, for each device
    scheduler: str | None = None  # of a dask cluster that cuts the tiles

    @classmethod
    def launch(cls, device: str = "auto", devices: int = 1, nodes: int = 1, workers: int | None = None) -> "Cluster":
        """Start the other processes, unless torchrun or SLURM has."""
        from lightning.fabric import Fabric
        from lightning.fabric.strategies import DDPStrategy

        from napari_panda.models.runtime.devices import available_devices, choose_device

        if ":" in device:
            raise TrainingError("--device takes auto, cpu, cuda or mps. Choose GPUs with CUDA_VISIBLE_DEVICES.")
        accelerator = choose_device(device).type
        present = sum(name.startswith(accelerator) for name in available_devices())
        if accelerator != "cpu" and devices > present:
            raise TrainingError(f"--devices {devices} asks for more than the {present} that this machine has.")
        strategy = DDPStrategy(timeout=LONGEST_WAIT) if devices * nodes > 1 else "auto"
        fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes, strategy=strategy)
        fabric.launch()
        name = str(fabric.device) if accelerator == "cuda" else accelerator
        return cls(accelerator, devices, nodes, fabric.global_rank, name, workers)

    @property
    def size(self) -> int:
        return self.devices * self.nodes

    @property
    def cpus(self) -> int:
        return max(1, joblib.cpu_count() // self.devices)

    @property
    def loader_workers(self) -> int:
        """On a CPU the network itself needs the cores."""
        if self.workers is not None:
            return self.workers
        return self.cpus // 4 if self.accelerator == "cpu" else min(self.cpus, 12)

    def share(self, items: Sequence[T]) -> list[T]:
        """This process's part of the first process's items."""
        return self.first(lambda: list(items))[self.rank :: self.size]

    def gather(self, items: list[T]) -> list[T]:
        """Every process's items, once all have got here."""
        if self.size == 1:
            return items
        import torch.distributed

        parts: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(parts, items)
        return [item for part in parts for item in part]

    def first(self, action: Callable[[], T]) -> T:
        """Run `action` in the first process alone. All wait for its result."""
        return self.gather([action()] if self.rank == 0 else [])[0]

    def say(self, message: object) -> None:
        if self.rank == 0:
            console.print(message)

    def track(self, items: Iterable[T], description: str, total: int) -> Iterable[T]:
        return track(items, description, total, console=console, disable=self.rank > 0 or total == 0)
