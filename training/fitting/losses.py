"""The losses of the slide head and the pattern head."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, kl_div

from napari_panda.models.distributions import label_targets
from napari_panda.models.nn.network import IMPOSSIBLE
from napari_panda.models.spec import SlideHeadSpec

LOCATED_SHARE = 0.05  # a pattern that the score names fills at least about this much of a biopsy


def label_loss(logits: Tensor, labels: Tensor, head: SlideHeadSpec) -> Tensor:
    """KL(target ‖ prediction) for LDL, or cross-entropy over five cumulative bits. Negative labels are unknown."""
    known = labels >= 0
    logits, labels = logits[known], labels[known]
    if head.kind == "ldl":
        targets = torch.tensor(label_targets(head.bins, head.sigma), dtype=torch.float32, device=logits.device)
        losses = kl_div(logits.log_softmax(dim=-1), targets[labels], reduction="none").sum(dim=-1)
    else:
        bits = labels[:, None] > torch.arange(5, device=logits.device)
        losses = binary_cross_entropy_with_logits(logits, bits.float(), reduction="none").mean(dim=-1)
    return losses.sum() / max(len(losses), 1)


def pattern_loss(logits: Tensor, allowed: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy for a tile that is known to be one of some classes."""
    log_probabilities = logits.log_softmax(dim=-1)
    possible = logits > IMPOSSIBLE
    within = log_probabilities.masked_fill(~allowed, IMPOSSIBLE).logsumexp(dim=-1)
    anywhere = (log_probabilities * possible).sum(dim=-1) / possible.sum(dim=-1)
    losses = -((1 - smoothing) * within + smoothing * anywhere)[(allowed & possible).any(dim=-1)]
    return losses.sum() / max(len(losses), 1)


def presence_loss(logits: Tensor, sizes: list[int], unlocated: Tensor) -> Tensor:
    """A pattern that the score names, and no mask locates, must show in the tiles that look most like it."""
    surest = [
        bag.log_softmax(dim=-1).topk(max(1, round(LOCATED_SHARE * len(bag))), dim=0).values.mean(dim=0)
        for bag in logits.split(sizes)
    ]
    return -(torch.stack(surest) * (unlocated & (logits[0] > IMPOSSIBLE))).sum() / len(sizes)
