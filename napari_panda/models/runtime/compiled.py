"""Running an encoder with OpenVINO, on a CPU. Each is converted once, checked against PyTorch, and cached."""

import hashlib
import logging
import shutil
import sys
import warnings
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_panda.files import replacing
from napari_panda.models.nn.network import Network
from napari_panda.models.runtime import bfloat16
from napari_panda.models.runtime.embedding import Embedding
from napari_panda.models.spec import NetworkSpec
from napari_panda.settings import cache_folder
from napari_panda.slides.source import Rgb

GRAPH_VERSION = 2  # raise it when Embedding, or anything that it runs, changes
TILES_AT_ONCE = 8
CACHE_BYTES = 4 * 2**30
MAX_ERROR = 1e-3  # of a conversion, relative to the features' size


class CompiledEmbedder:
    def __init__(self, graph: Any, spec: NetworkSpec, precision: str) -> None:
        self.graph, self.precision = graph, precision
        bag = spec.tiling.layout == "bag"
        threads = torch.get_num_threads()
        settings: dict[str, Any] = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
        settings |= {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": min(threads, 8) if bag else 1}
        self._compiled = _core().compile_model(graph, "CPU", settings)
        self._batch, _, self.width = self._compiled.output().shape

    def __call__(self, images: Rgb) -> Tensor:
        padded = np.resize(images, (-(-len(images) // self._batch) * self._batch, *images.shape[1:]))
        requests = []
        for batch in padded.reshape(-1, self._batch, *images.shape[1:]):
            requests.append(self._compiled.create_infer_request())
            requests[-1].start_async(batch, share_inputs=True)
        for request in requests:
            request.wait()
        return torch.from_numpy(np.concatenate([r.get_output_tensor().data for r in requests])[: len(images)])


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def cached_embedder(spec: NetworkSpec, weights_digest: str, members: int) -> CompiledEmbedder | None:
    folder = _cache_entry(spec, weights_digest, members)
    for path in folder.glob("*.xml"):
        with suppress(OSError):
            folder.touch()
        with suppress(RuntimeError):  # a damaged entry is made again
            return CompiledEmbedder(_core().read_model(path), spec, path.stem)
    return None


def converted_embedder(network: Network, weights_digest: str, members: int) -> CompiledEmbedder | None:
    """None for an encoder that OpenVINO cannot reproduce, which then runs in PyTorch."""
    try:
        embedder = _fastest_faithful(network, members)
    except Exception as error:  # any of timm's encoders may arrive here
        name, cause = network.spec.encoder.architecture, str(error).strip().partition("\n")[0]
        logging.getLogger(__name__).warning("%s runs in PyTorch, more slowly: %s", name, cause)
        return None
    entry = _cache_entry(network.spec, weights_digest, members)
    with suppress(OSError, RuntimeError), replacing(entry) as draft:
        draft.mkdir()
        _openvino().save_model(embedder.graph, draft / f"{embedder.precision}.xml", compress_to_fp16=False)
        _trim(entry.parent)
    # The saved graph can differ in the last digits, and the first run must give what later ones do.
    return cached_embedder(network.spec, weights_digest, members) or embedder


@torch.no_grad()
def _fastest_faithful(network: Network, members: int) -> CompiledEmbedder:
    spec, tiling = network.spec, network.spec.tiling
    if tiling.layout == "bag":
        probe = np.random.default_rng(0).integers(90, 256, (TILES_AT_ONCE, tiling.tile_px, tiling.tile_px, 3), np.uint8)
    else:
        probe = bfloat16.sample_mosaic(spec)
    exact, expected = _convert(network, probe, "f32"), Embedding(network)(torch.from_numpy(probe))
    if not (exact(probe) - expected).norm() <= MAX_ERROR * expected.norm():
        raise ValueError("its features differ")
    if bfloat16.may_use_bfloat16(spec) and has_bfloat16():
        with suppress(RuntimeError):
            rounded = _convert(bfloat16.with_rounded_weights(network, probe), probe, "bf16")
            if bfloat16.keeps_the_answer(network, exact, rounded, probe, members):
                return rounded
    return exact


def _convert(network: Network, probe: Rgb, precision: str) -> CompiledEmbedder:
    example = torch.from_numpy(probe)
    with warnings.catch_warnings(action="ignore"), ExitStack() as after:  # of tracing, whose result is checked
        after.callback(logging.root.setLevel, logging.root.level)  # a failed conversion would leave it silenced
        traced = torch.jit.trace(Embedding(network).eval(), example, check_trace=False)
        graph = _openvino().convert_model(traced, example_input=example, input=probe.shape)
    return CompiledEmbedder(graph, network.spec, precision)


def _cache_entry(spec: NetworkSpec, weights_digest: str, members: int) -> Path:
    precision_depends_on = (members, has_bfloat16()) if bfloat16.may_use_bfloat16(spec) else None
    key = repr((GRAPH_VERSION, weights_digest, spec, precision_depends_on, version("openvino"), version("timm")))
    return cache_folder() / "encoders" / hashlib.sha256(key.encode()).hexdigest()[:24]


def _trim(folder: Path) -> None:
    """The entries unused for longest go first."""
    room = CACHE_BYTES
    for entry in sorted(folder.glob("[!.]*"), key=lambda entry: -entry.stat().st_mtime):
        if (room := room - sum(path.stat().st_size for path in entry.iterdir())) < 0:
            shutil.rmtree(entry, ignore_errors=True)


@cache
def _core() -> Any:
    return _openvino().Core()


@cache
def _openvino() -> Any:
    """OpenVINO reports each import and conversion over the network, unless its telemetry package seems absent."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino
