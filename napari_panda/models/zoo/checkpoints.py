"""Reading the tensors of a PyTorch checkpoint without running any code that it names."""

import io
import pickle
from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import torch

NEEDED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
}


class _Inert(dict):
    """Stands in for every other class or function, such as those in a trainer's saved settings."""

    def __init__(self, *arguments: object) -> None:
        super().__init__()

    def __call__(self, *arguments: object) -> "_Inert":
        return self

    def __setstate__(self, state: object) -> None:
        pass

    def extend(self, values: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return NEEDED.get((module, name), _Inert)


def read_checkpoint(content: bytes) -> Any:
    """torch's own `weights_only` would refuse the whole of a file that holds a trainer's state beside the weights."""
    guarded = SimpleNamespace(
        __name__=__name__, Unpickler=_Unpickler, load=lambda file, **options: _Unpickler(file, **options).load()
    )
    return torch.load(io.BytesIO(content), map_location="cpu", pickle_module=guarded, weights_only=False)
