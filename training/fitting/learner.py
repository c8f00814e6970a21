"""One stage of a recipe as a Lightning module."""

import math
from functools import partial
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.rnn import pad_sequence

from napari_panda.models.nn.network import Network
from training.errors import TrainingError
from training.fitting.bag_dataset import Bags
from training.fitting.losses import label_loss, pattern_loss, presence_loss
from training.recipe import Recipe, Stage

OPTIMISERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "rmsprop": partial(torch.optim.RMSprop, alpha=0.9)}
WARM_UP_FROM = 0.1
FORWARD_CHUNK = 128
PRESENCE_WEIGHT = 0.25


class Learner(lightning.LightningModule):
    def __init__(self, network: Network, recipe: Recipe, stage: Stage) -> None:
        super().__init__()
        self.network, self.recipe, self.stage = network, recipe, stage
        self.on_bags = stage.learn == "slides" and recipe.tiling.layout == "bag"
        # Once the encoder is frozen for a slide stage, the pattern head keeps what the earlier stages taught it.
        taught = any(other.learn == "tiles" or not other.frozen for other in recipe.stages.values())
        self.learns_patterns = bool(recipe.pattern_head) and not (self.on_bags and stage.frozen and taught)
        learning = {"encoder": not stage.frozen, "pattern_head": self.learns_patterns}
        for name, part in network.named_children():
            part.requires_grad_(learning.get(name, stage.learn == "slides"))
        for name in stage.fixed_layers:
            try:
                network.encoder.body.get_submodule(name).requires_grad_(False)
            except AttributeError as error:
                raise TrainingError(f"The encoder has no layer “{name}” to keep fixed.") from error
        if stage.gradient_checkpointing:
            network.encoder.body.set_grad_checkpointing()

    def on_train_epoch_start(self) -> None:
        if self.on_bags:  # a batch holds few slides, whose own statistics would give their labels away
            for module in self.network.encoder.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()

    def training_step(self, bags: Bags) -> Tensor:
        if self.stage.mixup and torch.rand(()) < self.stage.mixup:
            return self._blended_step(bags)
        return self._step(bags, "train")

    def validation_step(self, bags: Bags) -> None:
        self._step(bags, "val")

    def _step(self, bags: Bags, phase: str) -> Tensor:
        sizes = bags.sizes.tolist()
        features = bags.inputs if self.stage.frozen else self.embed(bags.inputs)
        loss = features.new_zeros((), dtype=torch.float32)
        if self.learns_patterns:
            patterns = self.network.pattern_logits(features)
            loss = pattern_loss(patterns, bags.allowed, self.recipe.label_smoothing)
            if self.on_bags:
                loss = loss + PRESENCE_WEIGHT * presence_loss(patterns, sizes, bags.unlocated)
            else:
                right = bags.allowed.gather(1, patterns.argmax(dim=1, keepdim=True))
                self._log(f"{phase}_accuracy", right.float().mean(), len(sizes))
        if self.stage.learn == "slides":
            loss = self.recipe.pattern_weight * loss + self._slide_loss(bags, features, sizes)
        self._log(f"{phase}_loss", loss, len(sizes))
        return loss

    def _blended_step(self, bags: Bags) -> Tensor:
        """Mixup: each tile is blended with the next, and so are their losses."""
        own = 1 - float(torch.rand(())) / 2
        blend = own * bags.inputs + (1 - own) * bags.inputs.roll(1, 0)
        patterns = self.network.pattern_logits(blend if self.stage.frozen else self.embed(blend))
        first, second = (pattern_loss(patterns, bags.allowed.roll(by, 0), self.recipe.label_smoothing) for by in (0, 1))
        loss = own * first + (1 - own) * second
        self._log("train_loss", loss, len(blend))
        return loss

    def _slide_loss(self, bags: Bags, features: Tensor, sizes: list[int]) -> Tensor:
        head = self.recipe.slide_head
        assert head
        padded, tissue = (pad_sequence(list(part.split(sizes)), batch_first=True) for part in (features, bags.tissue))
        logits = self.network.slide_logits(padded, tissue, padded if self.stage.out_of_fold else None)
        loss = label_loss(logits[:, 0], bags.grade, head)
        return (
            loss + self.recipe.primary_weight * label_loss(logits[:, 1], bags.primary, head) if head.primary else loss
        )

    def embed(self, images: Tensor) -> Tensor:
        """Every tile is in its bag, but only some carry gradients, so memory does not grow with the tissue."""
        if not self.on_bags:
            return self.network.embed(images)
        order = torch.randperm(len(images), device=images.device)
        learning, others = order[: self.stage.gradient_tiles], order[self.stage.gradient_tiles :]
        # Autocast's cache would hand the weights cast under no_grad to the pass that needs gradients, so that is first.
        parts = [self.network.embed(images[learning])]
        with torch.no_grad():
            parts += [self.network.embed(images[chunk]) for chunk in others.split(FORWARD_CHUNK) if len(chunk)]
        return torch.cat(parts)[order.argsort()]

    def _log(self, name: str, value: Tensor, count: int) -> None:
        self.log(name, value, on_step=False, on_epoch=True, prog_bar=True, batch_size=count, sync_dist=True)

    def configure_optimizers(self) -> Any:
        stage = self.stage
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [parameter for parameter in learning if parameter.ndim > 1], "weight_decay": stage.weight_decay},
            {"params": [parameter for parameter in learning if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        optimiser = OPTIMISERS[stage.optimiser](groups, lr=stage.learning_rate)  # type: ignore[operator]
        if stage.schedule == "constant":
            return optimiser
        steps = int(self.trainer.estimated_stepping_batches)
        factor = partial(cosine_factor, warm_up=steps / max(stage.epochs, 5), steps=steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def cosine_factor(step: int, warm_up: float, steps: int) -> float:
    """Up from a tenth over the warm-up (the first epoch, or a fifth of a short run), then down along a cosine."""
    if step < warm_up:
        return WARM_UP_FROM + (1 - WARM_UP_FROM) * step / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
