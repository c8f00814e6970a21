"""Bending straight cores into arcs and laying them on the glass. A point is the complex number x + iy, in µm."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops

from napari_panda.synthetic.fields import PaintGrid
from napari_panda.synthetic.painting import GLASS

PATCH_UM = 128.0


@dataclass(frozen=True)
class Pose:
    """A core's axis on the slide: an arc through `middle`, along the unit vector `heading` there."""

    middle: complex
    heading: complex
    curvature: float

    def to_slide(self, points: np.ndarray) -> np.ndarray:
        """Where points of the straight core, measured from its middle, lie on the slide."""
        if self.curvature:
            radius = 1 / self.curvature
            points = 1j * (radius - (radius - points.imag) * np.exp(1j * points.real / radius))
        return self.middle + self.heading * points

    def to_core(self, points: np.ndarray) -> np.ndarray:
        points = (points - self.middle) / self.heading
        if not self.curvature:
            return points
        spoke = 1 + 1j * points * self.curvature
        return (np.angle(spoke) + 1j * (1 - np.abs(spoke))) / self.curvature


def mount(slide: Image.Image, mpp: float, pixels: np.ndarray, grid: PaintGrid, pose: Pose) -> None:
    """Warp a straight core's colours or labels onto the slide, patch by patch."""
    span = max(round(PATCH_UM / mpp), 8)
    xs, ys = (np.arange(0, side + span, span) for side in slide.size)
    nodes = (pose.to_core((xs + 1j * ys[:, None]) * mpp) + complex(grid.length, grid.width) / 2) / grid.step
    corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=-1)
    centres = corners.mean(axis=-1)
    reach = span * mpp / grid.step
    rows, columns = grid.shape
    near = (np.abs(centres.real - columns / 2) < columns / 2 + reach) & (
        np.abs(centres.imag - rows / 2) < rows / 2 + reach
    )
    source = Image.fromarray(pixels)
    blank, merge = (GLASS, ImageChops.darker) if pixels.ndim == 3 else (0, ImageChops.lighter)
    how = Image.Resampling.BILINEAR if pixels.ndim == 3 else Image.Resampling.NEAREST
    for row, column in np.argwhere(near):
        left, top = int(xs[column]), int(ys[row])
        quad = corners[row, column].view(np.float64).tolist()
        patch = source.transform((span, span), Image.Transform.QUAD, quad, how, fillcolor=blank)
        beneath = slide.crop((left, top, left + span, top + span))
        slide.paste(merge(beneath, patch), (left, top))
