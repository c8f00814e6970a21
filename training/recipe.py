"""Recipes: YAML files that say what to build and how to fit it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, ValidationError, field_validator, model_validator

from napari_panda.models.spec import (
    EncoderSpec,
    NetworkSpec,
    PatternHeadSpec,
    Preprocessing,
    SlideHeadSpec,
    Strict,
    describe,
)
from napari_panda.tissue.tiles import Tiling
from training.errors import TrainingError

RECIPES = Path(__file__).with_name("recipes")
DEEPEST_EXTENSION = 20
DESCRIBED_PARTS = ("tiling", "encoder", "slide_head", "pattern_head")
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


class EncoderChoice(Strict):
    name: str  # a timm name, "hf-hub:owner/name", or gleason_cnn
    pretrained: bool = True
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    stage: int | None = None
    pooling: Literal["average", "gem", "native"] = "native"


class Augmentation(Strict):
    """Each is the size of the largest change, or a probability where marked."""

    flips: bool = False
    shift: Share = 0
    zoom: Annotated[float, Field(ge=0, lt=1)] = 0
    rotation: Amount = 0  # degrees
    brightness: Share = 0
    contrast: Share = 0
    stain: Share = 0
    saturation: Share = 0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0
    gamma: Share = 0  # of the absorbance, on a log scale
    blur: Share = 0  # probability
    sharpen: Share = 0  # probability
    resolution: Share = 0  # probability
    compression: Share = 0  # probability
    cutout: Share = 0  # probability


class Stage(Strict):
    learn: Literal["tiles", "slides"]
    epochs: PositiveInt
    batch: PositiveInt  # tiles or slides a step, on each device
    learning_rate: PositiveFloat
    draws: PositiveInt | None = None  # tiles or slides an epoch; by default it follows the data
    accumulate: PositiveInt = 1
    optimiser: Literal["adam", "adamw", "rmsprop"] = "adamw"
    weight_decay: Amount = 0
    schedule: Literal["cosine", "constant"] = "cosine"
    frozen: bool = False  # fit the heads alone, on cached features
    fixed_layers: tuple[str, ...] = ()  # of the encoder, by name; they keep their weights
    mixup: Share = 0  # the chance that a batch of tiles is blended in pairs
    views: PositiveInt = 1  # cached copies of each slide; all but the first are augmented
    gradient_tiles: PositiveInt = 256  # of a batch's bags; the others only pass forward
    gradient_checkpointing: bool = False  # recompute activations, for less memory
    composed: Share = 0  # the share of bags that are composed from labelled tiles
    out_of_fold: bool = False  # read each slide's patterns from the member that never saw it


class Folds(Strict):
    count: PositiveInt = 5
    members: PositiveInt | None = None  # fit only the first so many
    separate_validation: bool = False  # hold out a second fold for the curves


class Cleaning(Strict):
    rounds: Annotated[int, Field(ge=0)] = 0
    gap: PositiveFloat = 1.6
    action: Literal["drop", "relabel"] = "drop"


class Card(Strict):
    name: str | None = None
    licence: str | None = None
    data: str = ""
    caveat: str = ""  # follows the headline figure wherever that is shown
    weaknesses: tuple[str, ...] = ()


class Recipe(Strict):
    description: str = ""
    tiling: Tiling
    shifts: tuple[Share, ...] = Field((0.0,), min_length=1)  # grids to train on, in tiles
    coarsest_mpp: PositiveFloat
    preprocessing: Preprocessing | None = None  # by default the encoder's own
    balance_stain: bool = False
    encoder: EncoderChoice
    slide_head: SlideHeadSpec | None = None
    pattern_head: PatternHeadSpec | None = None
    start_from: str | None = None
    primary_weight: Amount = 0.2
    pattern_weight: Amount = 1.0
    label_smoothing: Share = 0  # of tile labels
    balance: Share | None = None  # None passes over the data as it is; else classes are even, and labs this far
    class_weights: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1, 1)  # of tiles drawn
    augmentation: Augmentation = Augmentation()
    stages: dict[str, Stage] = Field(min_length=1)
    folds: Folds = Folds()
    cleaning: Cleaning = Cleaning()
    flips: Literal[1, 2, 4, 8] = 1
    calibrate: bool = True
    half_weights: bool = False
    precision: Literal["auto", "32-true", "16-mixed", "bf16-mixed"] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    card: Card = Card()

    @field_validator("stages", mode="before")
    @classmethod
    def _without_removed(cls, stages: Any) -> Any:
        return {name: stage for name, stage in stages.items() if stage} if isinstance(stages, dict) else stages

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self.network(EncoderSpec(architecture="any", pooling=self.encoder.pooling), Preprocessing())
        for name, stage in self.stages.items():
            if stage.learn == "tiles" and not self.pattern_head:
                raise ValueError(f"the stage “{name}” learns from tiles, which needs a pattern head")
            if stage.learn == "slides" and not self.slide_head:
                raise ValueError(f"the stage “{name}” learns from slides, which needs a slide head")
            if self.tiling.is_mosaic and (stage.frozen or stage.composed):
                raise ValueError(f"the stage “{name}” is frozen or composed, which needs the bag layout")
            reads = self.slide_head.reads if self.slide_head and stage.learn == "slides" else None
            if stage.out_of_fold and not (stage.frozen and reads == ("patterns",)):
                raise ValueError(f"out_of_fold in “{name}” needs a frozen slide stage whose head reads only patterns")
            if stage.mixup and stage.learn != "tiles":
                raise ValueError(f"mixup in “{name}” needs a stage that learns from tiles")
            batch_norm = self.slide_head and self.slide_head.hidden and self.slide_head.norm == "batch"
            if stage.batch == 1 and (stage.learn == "tiles" or batch_norm):
                raise ValueError(f"the stage “{name}” needs a batch of 2 or more, for batch norm")
        if self.slide_head and all(stage.learn == "tiles" for stage in self.stages.values()):
            raise ValueError("no stage learns from slides, so the slide head would stay untrained")
        if (self.folds.members or 0) > self.folds.count or (self.folds.separate_validation and self.folds.count < 3):
            raise ValueError("folds.count must be at least folds.members, and 3 or more with separate validation")
        return self

    def network(self, encoder: EncoderSpec, preprocessing: Preprocessing) -> NetworkSpec:
        preprocessing = self.preprocessing or preprocessing
        if self.balance_stain:
            preprocessing = preprocessing.model_copy(update={"balance_stain": True})
        return NetworkSpec(
            tiling=self.tiling,
            preprocessing=preprocessing,
            encoder=encoder,
            slide_head=self.slide_head,
            pattern_head=self.pattern_head,
        )


def recipe_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}


def load_recipe(source: str, settings: Sequence[str] = (), epochs: int | None = None) -> Recipe:
    """A recipe by name or file. `settings` are overrides such as "slide_head.bins=60"; `epochs` is for every stage."""
    fields = _read(source, Path(), DEEPEST_EXTENSION)
    if epochs is not None:
        fields = _merged(fields, {"stages": {name: {"epochs": epochs} for name, s in fields["stages"].items() if s}})
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise TrainingError(f"--set takes KEY=VALUE, such as slide_head.bins=60, not “{setting}”.")
        change = _parsed(text, f"--set {setting}")
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        fields = _merged(fields, change)
    if changes := [setting for setting in settings if setting.startswith(DESCRIBED_PARTS)]:
        fields["description"] = f"{fields.get('description', '')} Changed: {', '.join(changes)}.".strip()
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise TrainingError(f"The recipe {source} is not valid: {describe(error)}.") from error


def _read(source: str, beside: Path, depth: int) -> dict[str, Any]:
    path = recipe_files().get(source, beside / source)
    if not path.is_file():
        raise TrainingError(f"There is no recipe “{source}”. Give a file, or one of: {', '.join(recipe_files())}.")
    fields = _parsed(path.read_bytes(), str(path))
    if not isinstance(fields, dict) or depth == 0:
        raise TrainingError(f"{path} is not a recipe: it must hold “key: value” lines, and not extend itself.")
    base = _read(str(fields.pop("extends")), path.parent, depth - 1) if "extends" in fields else {"stages": {}}
    return _merged(base, fields)


def _parsed(text: str | bytes, where: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise TrainingError(f"{where} is not valid YAML: {error}") from error


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return changes
