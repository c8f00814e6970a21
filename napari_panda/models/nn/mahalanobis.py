"""How far a tile's features lie from those of the tiles that a network learned from."""

from dataclasses import dataclass

import torch
from torch import Tensor

PREFIX = "familiar."  # of its tensors in a member's weights
MAX_DIRECTIONS = 96
FAMILIAR_SHARE = 0.99


@dataclass(frozen=True)
class MahalanobisDetector:
    """A Gaussian: the main directions of the features have a spread each, and all others share one."""

    mean: Tensor
    directions: Tensor  # (directions, width)
    spreads: Tensor  # (directions + 1,), scaled so that the limit of the familiar is 1

    @classmethod
    def of(cls, learnt: Tensor, held_out: Tensor) -> "MahalanobisDetector":
        """The limit takes in 99% of the held-out tiles."""
        mean = learnt.mean(dim=0)
        _, sizes, directions = torch.linalg.svd(learnt - mean, full_matrices=False)
        count = min(MAX_DIRECTIONS, len(sizes) // 2)
        variances = torch.cat([sizes[:count] ** 2, (sizes[count:] ** 2).sum()[None] / (len(mean) - count)])
        unscaled = cls(mean, directions[:count].contiguous(), (variances / len(learnt)).sqrt().clamp(min=1e-6))
        limit = unscaled.novelty(held_out).quantile(FAMILIAR_SHARE).clamp(min=1e-6)
        return cls(mean, unscaled.directions, unscaled.spreads * limit)

    def novelty(self, features: Tensor) -> Tensor:
        """The Mahalanobis distance. Above 1, a tile is unlike the training data."""
        along = (features - self.mean) @ self.directions.T
        rest = (features - self.mean - along @ self.directions).norm(dim=-1, keepdim=True)
        return (torch.cat([along, rest], dim=-1) / self.spreads).norm(dim=-1)
