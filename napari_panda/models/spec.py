"""The contents of model.json."""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, ValidationError, model_validator

from napari_panda.errors import ModelError
from napari_panda.files import write_text
from napari_panda.models.distributions import Probabilities, calibrated, expected_grade, from_score, median_grade
from napari_panda.tissue.tiles import Tiling

FORMAT_VERSION = 2
SPEC_FILE = "model.json"
LARGEST_SPEC_BYTES = 64 * 2**20
Six = tuple[float, float, float, float, float, float]
Augmentation = Literal["off", "gpu", "on"]
Width = Annotated[int, Field(ge=1, le=8192)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class Preprocessing(Strict):
    """Pixels are scaled to 0–1, balanced and inverted if asked, and standardised."""

    balance_stain: bool = False  # bring each image's tissue to one mean colour
    channel_order: Literal["rgb", "bgr"] = "rgb"
    invert: bool = False
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)


class EncoderSpec(Strict):
    architecture: str = Field(pattern=r"^\w+$")  # timm's name for it, or gleason_cnn
    arguments: dict[str, JsonValue] = {}
    stage: int | None = Field(None, ge=0)  # stop at this feature stage, for a lighter encoder
    pooling: Literal["average", "gem", "native"] = "native"


class SlideHeadSpec(Strict):
    kind: Literal["ldl", "cumulative"] = "ldl"
    bins: int = Field(18, ge=6, le=600)  # D
    sigma: PositiveFloat = 2.0
    primary: bool = True  # whether it also predicts the primary pattern
    hidden: tuple[Width, ...] = (512, 100)
    norm: Literal["batch", "layer"] = "batch"
    gate: bool = False  # squeeze and excite
    dropout: float = Field(0.0, ge=0, lt=1)
    reads: tuple[Literal["features", "patterns"], ...] = Field(("features",), min_length=1)


class PatternHeadSpec(Strict):
    classes: tuple[Literal[0, 3, 4, 5], ...] = Field((0, 3, 4, 5), min_length=2)  # 0 is benign


class NetworkSpec(Strict):
    tiling: Tiling
    preprocessing: Preprocessing
    encoder: EncoderSpec
    slide_head: SlideHeadSpec | None = None
    pattern_head: PatternHeadSpec | None = None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not self.slide_head and not self.pattern_head:
            raise ValueError("a network needs a slide head, a pattern head or both")
        if self.slide_head and "patterns" in self.slide_head.reads and not self.maps_cancer:
            raise ValueError("a slide head that reads patterns needs a pattern head with a benign class")
        if self.tiling.is_mosaic and (self.pattern_head or self.encoder.pooling == "native"):
            raise ValueError("sheets need average or gem pooling, and take no pattern head")
        return self

    @property
    def maps_cancer(self) -> bool:
        return self.pattern_head is not None and 0 in self.pattern_head.classes


class MemberSpec(Strict):
    weights: str = Field(pattern=r"^[\w.-]+\.safetensors$")
    network: NetworkSpec
    tta_views: Literal[1, 2, 4, 8] = Field(1, alias="flips")  # flipped views that are averaged at test time
    weight: PositiveFloat = 1.0  # its say in the ensemble


class Calibration(Strict):
    """How the members' mean output becomes an answer."""

    score_map: dict[float, Six] = {}  # logits at a few mean grades; if given, only the output's mean is used
    temperature: PositiveFloat = 1.0
    bias: Six = (0.0,) * 6
    decoding: Literal["median", "rounded_mean"] = "median"  # a fetched model keeps its authors' own
    operating_point: float = Field(0.5, gt=0, lt=1)  # of median decoding
    rule_out: float | None = Field(None, ge=0, le=1)  # only under this probability of cancer is a slide benign
    range_level: float | None = Field(None, ge=0, le=1)  # see distributions.plausibility
    novelty_limit: PositiveFloat | None = None  # a slide whose mean novelty is higher is unfamiliar
    fitted_on: str = ""  # empty for an uncalibrated model

    def mapped(self, output: Probabilities) -> Probabilities:
        return from_score(expected_grade(output), self.score_map) if self.score_map else output

    def applied(self, output: Probabilities) -> Probabilities:
        return calibrated(self.mapped(output), self.temperature, self.bias)

    def grade(self, output: Probabilities) -> NDArray[np.int_]:
        if self.decoding == "rounded_mean":
            return np.round(expected_grade(output)).astype(int)
        return median_grade(self.applied(output), self.operating_point)


class TrainingData(Strict):
    description: str = ""
    fingerprints: tuple[str, ...] = ()  # of every slide that shaped the weights or the calibration

    def includes(self, fingerprints: Iterable[str]) -> bool:
        """Whether a slide is among them, under any of its names."""
        return not set(fingerprints).isdisjoint(self.fingerprints)


class Figure(Strict):
    name: str
    value: float
    interval: tuple[float, float] | None = None  # 95%
    measured_on: str


class ModelSpec(Strict):
    format_version: Literal[1, 2] = 2
    name: str
    description: str = ""
    licence: str
    validation: str = "Not validated."  # one line, shown beside every result
    coarsest_mpp: PositiveFloat
    members: tuple[MemberSpec, ...] = Field(min_length=1, max_length=100)
    augmentation: Augmentation = "off"  # of mosaics at test time: a second grid, and every flip and turn
    calibration: Calibration = Calibration()
    data: TrainingData = TrainingData()
    figures: tuple[Figure, ...] = ()
    weaknesses: tuple[str, ...] = ()

    def augments_on(self, device_type: str) -> bool:
        return self.augmentation == "on" or (self.augmentation == "gpu" and device_type != "cpu")

    @property
    def has_mosaics(self) -> bool:
        return any(member.network.tiling.is_mosaic for member in self.members)


def read_spec(folder: Path) -> ModelSpec:
    path = folder / SPEC_FILE
    try:
        if path.stat().st_size > LARGEST_SPEC_BYTES:
            raise ValueError(f"it is larger than {LARGEST_SPEC_BYTES >> 20} MB")
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ModelError(f"The model in {folder} has the newer format {version}. Update napari-panda to use it.")
        return _from_version_1(ModelSpec.model_validate(fields))
    except FileNotFoundError as error:
        raise ModelError(f"{folder} is not a model: it has no {SPEC_FILE}.") from error
    except ValidationError as error:
        raise ModelError(f"{path} is not a valid model: {describe(error)}.") from error
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} is damaged: {error}.") from error


def write_spec(folder: Path, spec: ModelSpec) -> None:
    """Always in the present format, whichever it was read from."""
    present = spec.model_copy(update={"format_version": FORMAT_VERSION})
    write_text(folder / SPEC_FILE, present.model_dump_json(indent=1) + "\n")


def _from_version_1(spec: ModelSpec) -> ModelSpec:
    """The five-fold panda-winner that 0.1.0 installed gets its authors' decoding, and loses a figure not its own."""
    if spec.format_version > 1 or spec.name != "panda-winner" or spec.calibration.fitted_on:
        return spec
    validation = "Five of the PANDA winners' eight networks, not validated alone. Get panda-winner again for all."
    return spec.model_copy(update={"calibration": Calibration(decoding="rounded_mean"), "validation": validation})


def model_version(folder: Path) -> str:
    """A hash of the model's files."""
    digests = [file_digest(folder / name) for name in (SPEC_FILE, *(m.weights for m in read_spec(folder).members))]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise ModelError(f"The model in {path.parent} is incomplete: {path.name} is missing.")
    facts = path.stat()
    return _digest(path, (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))


@lru_cache(maxsize=256)
def _digest(path: Path, state: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe(error: ValidationError) -> str:
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
        for fault in error.errors()
    )
