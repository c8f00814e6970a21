"""Slides as napari layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_panda.sample import sample_path, slide_title
from napari_panda.slides.readers.formats import is_whole_slide
from napari_panda.slides.slide import Slide, open_slide

SLIDE_KEY, OVERLAY_KEY = "napari_panda.slide", "napari_panda.overlay"  # in a layer's metadata
LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    paths = [path] if isinstance(path, str) else path
    return read_slides if all(is_whole_slide(Path(name)) for name in paths) else None


def read_slides(path: str | list[str]) -> list[LayerData]:
    slides = [open_slide(name) for name in ([path] if isinstance(path, str) else path)]
    if viewer := napari.current_viewer():
        show_scale_bar(viewer, slides[-1])
    return [slide_layer(slide) for slide in slides]


def read_sample() -> list[LayerData]:
    return read_slides(str(sample_path()))


def slide_layer(slide: Slide) -> LayerData:
    assert slide.fingerprint  # found now, so that a slide which cannot be read never becomes a layer
    multiscale = len(slide.pyramid) > 1
    settings = {
        "name": slide_title(slide.path),
        "rgb": True,
        "multiscale": multiscale,
        "contrast_limits": (0, 255),
        "cache": False,  # the slide has its own, which is bounded
        "interpolation2d": "linear",
        "metadata": {SLIDE_KEY: slide},
    }
    return slide.pyramid if multiscale else slide.pyramid[0], settings | placement(slide.mpp or 1.0), "image"


def placement(pixel_um: float, x: float = 0.0, y: float = 0.0) -> dict[str, Any]:
    """Puts an image's corner at (x, y) µm. napari places pixel centres, hence the half pixel."""
    return {"scale": (pixel_um, pixel_um), "translate": (y + pixel_um / 2, x + pixel_um / 2), "units": ("µm", "µm")}


def show_scale_bar(viewer: napari.Viewer, slide: Slide) -> None:
    """Only where the spacing is known."""
    viewer.canvas.overlays.scale_bar.update({"visible": slide.mpp is not None, "box": True})
