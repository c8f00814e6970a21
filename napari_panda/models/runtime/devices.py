"""Choosing where a model runs."""

import torch

from napari_panda.errors import ModelError


def available_devices() -> list[str]:
    """The best first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str | None) -> torch.device:
    available = available_devices()
    wanted = (name or "auto").lower()
    wanted = {"auto": available[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if wanted not in available:
        raise ModelError(f"The device “{name}” is not available. Choose from: auto, {', '.join(available)}.")
    return torch.device(wanted)
