"""The one network definition: preprocessing, an encoder, and its heads."""

import torch
from torch import Tensor, nn

from napari_panda.models.distributions import PATTERNS
from napari_panda.models.spec import NetworkSpec, SlideHeadSpec

ATTENTION_WIDTH = 256
SUMMARY_WIDTH = 22
TOP_TILES = (2, 8)
TYPICAL_ABSORBANCE = (0.3, 0.6, 0.38)  # of H&E-stained tissue, in red, green and blue
IMPOSSIBLE = -1e4  # a logit that half precision can hold


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: NetworkSpec, width: int | None = None) -> None:
        """Given the `width` of features from elsewhere, it has no encoder."""
        super().__init__()
        self.spec = spec
        for name in ("mean", "std"):
            values = torch.tensor(getattr(spec.preprocessing, name)).view(3, 1, 1)
            self.register_buffer(name, values, persistent=False)
        if width is None:
            from napari_panda.models.nn.encoders import Encoder  # timm takes a second to import

            self.encoder = Encoder(spec.encoder, spec.tiling.tile_px)
            width = self.encoder.width
        if spec.pattern_head:
            self.pattern_head = nn.Linear(width, len(spec.pattern_head.classes))
        if head := spec.slide_head:
            if spec.tiling.layout == "bag":
                if "features" in head.reads:
                    self.attention = AttentionPool(width)
                width = ATTENTION_WIDTH * ("features" in head.reads) + SUMMARY_WIDTH * ("patterns" in head.reads)
            self.slide_head = _slide_head(head, width)

    def prepare(self, images: Tensor) -> Tensor:
        """(n, 3, height, width) RGB bytes -> the encoder's input."""
        rules = self.spec.preprocessing
        pixels = balance_stain(images / 255) if rules.balance_stain else images / 255
        pixels = pixels.flip(1) if rules.channel_order == "bgr" else pixels
        pixels = ((1 - pixels if rules.invert else pixels) - self.mean) / self.std
        return pixels.contiguous(memory_format=torch.channels_last)

    def embed(self, images: Tensor) -> Tensor:
        return self.encoder(self.prepare(images))

    def pattern_logits(self, features: Tensor) -> Tensor:
        """(…, 4) for benign, 3, 4, 5. A class that the head lacks is impossible."""
        assert self.spec.pattern_head
        logits = features.new_full((*features.shape[:-1], len(PATTERNS)), IMPOSSIBLE, dtype=torch.float32)
        logits[..., [PATTERNS.index(name) for name in self.spec.pattern_head.classes]] = self.pattern_head(
            features
        ).float()
        return logits

    def slide_logits(self, features: Tensor, tissue: Tensor, patterns: Tensor | None = None) -> Tensor:
        """(slides, outputs, bins), where the outputs are the grade and perhaps the primary pattern.

        `features` is (slides, tiles, width), and `tissue` each tile's share of tissue, 0 for padding.
        A mosaic counts as one tile. `patterns` stands in for this network's own pattern logits.
        """
        head = self.spec.slide_head
        assert head
        if self.spec.tiling.is_mosaic:
            parts = [features[:, 0]]
        else:
            parts = [self.attention(features, tissue).float()] if "features" in head.reads else []
            if "patterns" in head.reads:
                logits = self.pattern_logits(features) if patterns is None else patterns
                parts.append(summarise_patterns(logits.detach(), tissue))  # the pattern head keeps its own meaning
        return self.slide_head(torch.cat(parts, dim=1)).float().unflatten(1, (1 + head.primary, -1))


def balance_stain(pixels: Tensor) -> Tensor:
    """Scale each colour's absorbance, so that every image's tissue has the same mean. Glass stays white."""
    absorbance = -pixels.clamp(min=1 / 255).log()
    typical = absorbance.new_tensor(TYPICAL_ABSORBANCE).view(3, 1, 1)
    tissue = (10 * (absorbance[:, 1:2] - 0.1)).clamp(0, 1)
    total, area = (absorbance * tissue).mean((2, 3), keepdim=True), tissue.mean((2, 3), keepdim=True)
    mean = (total + 0.02 * typical) / (area + 0.02)  # an image with next to no tissue is left as it is
    return (-absorbance * typical / mean).exp()


class AttentionPool(nn.Module):
    """A bag's attention-weighted mean beside its plain mean: small foci, and the proportions of the whole."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, ATTENTION_WIDTH // 2), nn.GELU())
        self.score = nn.Sequential(nn.Linear(ATTENTION_WIDTH // 2, 64), nn.Tanh(), nn.Linear(64, 1, bias=False))

    def forward(self, features: Tensor, tissue: Tensor) -> Tensor:
        values = self.project(features)
        area = tissue.log().unsqueeze(-1)
        weights = [(self.score(values) + area).softmax(dim=1), area.softmax(dim=1)]
        return torch.cat([(values * weight).sum(dim=1) for weight in weights], dim=1)


def summarise_patterns(logits: Tensor, tissue: Tensor) -> Tensor:
    """What the Gleason rule looks at, softened: each pattern's area, share of the tumour, and surest tiles."""
    weights = tissue.unsqueeze(-1)
    probabilities = logits.softmax(dim=-1)
    cancer = 1 - probabilities[..., :1]
    confident = cancer**3 / (cancer**3 + (1 - cancer) ** 3)
    areas = (weights * confident * (2 * logits[..., 1:]).softmax(dim=-1)).sum(dim=1)
    tumour = areas.sum(dim=1, keepdim=True)
    shares = areas / (tumour + 0.5)
    parts = [(weights * probabilities).sum(dim=1) / weights.sum(dim=1), shares, (shares + 0.02).log() / 2]
    parts.append(torch.cat([areas, tumour], dim=1).clamp(max=64).log1p() / 2)
    # Slivers of tissue count for less, since their scores are the least sure.
    evidence = torch.cat([cancer, probabilities[..., 1:]], dim=-1) * (2 * weights).clamp(max=1)
    ranked = evidence.topk(min(max(TOP_TILES), evidence.shape[1]), dim=1).values
    tiles = (weights > 0).sum(dim=1)
    parts += [ranked[:, :count].sum(dim=1) / tiles.clamp(max=count) for count in TOP_TILES]
    return torch.cat(parts, dim=1)


class _Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.excite = nn.Sequential(nn.Linear(width, width // 8), nn.ReLU(), nn.Linear(width // 8, width), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        return features * self.excite(features)


def _slide_head(spec: SlideHeadSpec, width: int) -> nn.Sequential:
    layers: list[nn.Module] = [_Gate(width) if spec.gate else nn.Identity(), nn.Dropout(spec.dropout)]
    norm = nn.BatchNorm1d if spec.norm == "batch" else nn.LayerNorm
    for hidden in spec.hidden:
        layers += [nn.Linear(width, hidden), norm(hidden), nn.ReLU()]
        width = hidden
    bins = spec.bins if spec.kind == "ldl" else 5
    return nn.Sequential(*layers, nn.Linear(width, bins * (1 + spec.primary)))
