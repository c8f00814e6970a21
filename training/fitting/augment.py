"""Augmentation. One call changes all its images alike, as a lab and a scanner would change a whole slide."""

import math

import imagecodecs
import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from skimage.color import hed_from_rgb, rgb_from_hed
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms.v2 import functional as transforms

from napari_panda.slides.source import WHITE, Rgb
from training.recipe import Augmentation

CUTOUT_HOLES = 8


def turn_each(tiles: Rgb, rng: np.random.Generator) -> Rgb:
    """Flip and transpose every tile by itself."""
    turned = (np.rot90(tile, int(rng.integers(4))) for tile in tiles)
    return np.stack([tile[::-1] if rng.random() < 0.5 else tile for tile in turned])


def augment(images: Tensor, settings: Augmentation, rng: np.random.Generator) -> Tensor:
    """(n, 3, side, side) bytes -> the same."""

    def change(largest: float) -> float:
        return rng.uniform(-largest, largest)

    side = images.shape[-1]
    pixels = images / 255
    if (settings.shift or settings.zoom or settings.rotation) and rng.random() < 0.5:
        shift = change(settings.shift), change(settings.shift)
        pixels = _warp(pixels, math.radians(change(settings.rotation)), 1 + change(settings.zoom), shift)
    if settings.stain:
        pixels = _restain(pixels, settings.stain, rng)
    if settings.gamma:  # nuclei stand out more or less, while tissue of middling density stays as it is
        absorbance = -pixels.clamp(1 / 255, 1).log()
        pixels = (-0.5 * (2 * absorbance) ** math.exp(change(settings.gamma))).exp()
    if settings.saturation or settings.hue:
        pixels = _mix_channels(pixels, _colour_turn(1 + change(settings.saturation), change(settings.hue)))
    contrast, brightness = 1 + change(settings.contrast), change(settings.brightness)
    images = ((pixels - 0.6) * contrast + 0.6 + brightness).mul(255).round_().clamp_(0, 255).byte()
    focus = rng.random()
    if focus < settings.blur:
        images = _blurred(images, rng.uniform(0.3, 1.2)).round_().byte()
    elif focus < settings.blur + settings.sharpen:
        detail = images - _blurred(images, rng.uniform(0.6, 2.5))
        images = (images + rng.uniform(0.3, 1.8) * detail).round_().clamp_(0, 255).byte()
    if rng.random() < settings.resolution:
        images = transforms.resize(transforms.resize(images, [round(side / rng.uniform(1.2, 2.4))]), [side])
    if rng.random() < settings.compression:
        images = _compress(images, int(rng.integers(35, 90)))
    if rng.random() < settings.cutout:
        hole = side // 12
        for top, left in rng.integers(side - hole, size=(CUTOUT_HOLES, 2)):
            images[..., top : top + hole, left : left + hole] = WHITE
    return images


def _warp(pixels: Tensor, angle: float, zoom: float, shift: tuple[float, float]) -> Tensor:
    """Mirrors at the borders: torchvision's affine can only fill them, which would paint glass into tissue."""
    cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
    matrix = torch.tensor([[[cos, -sin, 2 * shift[0]], [sin, cos, 2 * shift[1]]]])
    grid = affine_grid(matrix, [1, *pixels.shape[1:]], align_corners=False).expand(len(pixels), -1, -1, -1)
    return grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


def _blurred(images: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(gaussian_filter(images.numpy(), sigma, output=np.float32, axes=(2, 3), truncate=2.5))


def _compress(images: Tensor, quality: int) -> Tensor:
    pictures = images.permute(0, 2, 3, 1).contiguous().numpy()
    decoded = [imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(picture, level=quality)) for picture in pictures]
    return torch.from_numpy(np.stack(decoded)).permute(0, 3, 1, 2)


def _restain(pixels: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """Change how much of each stain there is, and its colour. Glass absorbs nothing, and so stays white."""
    amounts = np.exp(rng.uniform(-strength, strength, 3) + rng.uniform(-strength, strength) / 2)
    colours = rgb_from_hed + rng.normal(0, 0.15 * strength, (3, 3))
    absorbance = pixels.clamp(min=1 / 255).log()
    return _mix_channels(absorbance, (hed_from_rgb @ np.diag(amounts) @ colours).T).clamp(max=0).exp()


def _colour_turn(saturation: float, hue: float) -> np.ndarray:
    """The matrix that scales colours away from the grey axis and turns them about it."""
    grey, angle = np.full((3, 3), 1 / 3), 2 * math.pi * hue
    around = np.cross(np.eye(3), np.ones(3) / math.sqrt(3))
    return grey + saturation * (math.cos(angle) * (np.eye(3) - grey) + math.sin(angle) * around)


def _mix_channels(pixels: Tensor, matrix: np.ndarray) -> Tensor:
    return (torch.tensor(matrix, dtype=pixels.dtype) @ pixels.flatten(2)).view(pixels.shape)
