"""The one way that pixels become sRGB, in training and in grading."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from napari_panda.slides.source import Rgb

Conversion = Callable[[Rgb], Rgb]
UNNOTICED_CHANGE = 2  # of 255


@lru_cache(maxsize=4)
def to_srgb(profile: bytes | None) -> Conversion:
    """Pixels stay as they are where the ICC profile is absent, unusable, or as good as sRGB."""
    if not profile:
        return np.asarray
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except ImageCms.PyCMSError:
        return np.asarray

    def convert(pixels: Rgb) -> Rgb:
        return np.asarray(transform.apply(Image.fromarray(pixels)))

    colours = (55 + 25 * np.indices((9, 9, 9))).reshape(3, 27, 27).transpose(1, 2, 0).astype(np.uint8)
    return convert if np.abs(convert(colours) - colours.astype(int)).max() > UNNOTICED_CHANGE else np.asarray


def on_background(image: Image.Image, colour: str = "white") -> Rgb:
    """Transparent parts were not scanned, and must not turn black."""
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    clear = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, colour)
    canvas.paste(clear, mask=clear)
    return np.asarray(canvas)
