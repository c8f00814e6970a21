"""Drawing a whole biopsy: one or more cores on glass, with their true labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from napari_panda.synthetic.layout import BORDER_UM, PATTERNS, lay_out
from napari_panda.synthetic.mounting import Pose, mount
from napari_panda.synthetic.painting import GLASS, paint_core

MARGIN_UM = 120.0
CORE_GAP_UM = 450.0
COARSEST_PAINT_UM = 2.0


@dataclass(frozen=True)
class Biopsy:
    """A drawn biopsy and its truth.

    `mask` has PANDA's Radboud values: 0 background, 1 stroma and lumina, 2 benign epithelium, 3 to 5 a pattern's
    epithelium. `regions` has 0 background, 1 benign tissue, 3 to 5 a pattern's whole stretch with its stroma.
    """

    image: np.ndarray
    mask: np.ndarray
    regions: np.ndarray
    mpp: float
    core_lengths_mm: tuple[float, ...]


def draw_biopsy(
    shares: Mapping[int, float],
    *,
    seed: int,
    length_mm: float = 4.0,
    width_mm: float = 0.7,
    mpp: float = 1.0,
    cores: int = 1,
    bend: float = 0.3,
    angle_degrees: float = 0.0,
    stain: float = 0.0,
) -> Biopsy:
    """Draw cores in which each pattern (3, 4, 5) takes its share of the area and the rest is benign.

    `bend` is the angle in radians through which a core turns from end to end. `angle_degrees` turns the cores
    anticlockwise from horizontal. `stain` runs from -1 (redder) to 1 (bluer). The tissue does not depend on `mpp`.
    """
    _check(shares, length_mm, width_mm, mpp, cores, bend, stain)
    length, width = 1000 * length_mm, 1000 * width_mm
    poses, extent = _arrange(cores, length, width, bend, angle_degrees)
    # Both sides are multiples of 16, so that pyramid levels are exactly 4 and 16 times smaller.
    size = (16 * math.ceil(extent.real / mpp / 16), 16 * math.ceil(extent.imag / mpp / 16))
    image, mask, regions = Image.new("RGB", size, GLASS), Image.new("L", size), Image.new("L", size)
    for number, pose in enumerate(poses):
        rng = np.random.default_rng([seed, number])
        shrink = math.ceil(mpp / COARSEST_PAINT_UM)
        core = paint_core(rng, lay_out(rng, shares, length, width), mpp / shrink, stain)
        colours = np.asarray(Image.fromarray(core.image).reduce(shrink)) if shrink > 1 else core.image
        mount(image, mpp, colours, replace(core.grid, step=mpp), pose)
        mount(mask, mpp, core.mask, core.grid, pose)
        mount(regions, mpp, core.regions, core.grid, pose)
    return Biopsy(np.array(image), np.array(mask), np.array(regions), mpp, (length_mm,) * cores)


def _check(
    shares: Mapping[int, float], length_mm: float, width_mm: float, mpp: float, cores: int, bend: float, stain: float
) -> None:
    if not set(shares) <= set(PATTERNS):
        raise ValueError(f"Shares are for patterns 3, 4 and 5, not {list(shares)}.")
    if not (all(share >= 0 for share in shares.values()) and sum(shares.values()) <= 1 + 1e-6):
        raise ValueError("Shares must not be negative, and must add up to 1 at most.")
    if not (length_mm >= 0.05 and width_mm >= 0.05 and cores >= 1):
        raise ValueError("A biopsy needs at least one core, at least 0.05 mm long and wide.")
    if not 0 < mpp <= 32:
        raise ValueError("The spacing must be above 0 and at most 32 µm per pixel.")
    if not abs(bend) <= min(math.pi, 1.8 * length_mm / (width_mm + 2 * BORDER_UM / 1000)):
        raise ValueError(f"A bend of {bend} radians is too tight for this core.")
    if not -1 <= stain <= 1:
        raise ValueError("The stain shift must lie between -1 and 1.")


def _arrange(cores: int, length: float, width: float, bend: float, angle_degrees: float) -> tuple[list[Pose], complex]:
    """Poses of the cores side by side, and the far corner of the glass that holds them."""
    heading = complex(np.exp(-1j * np.radians(angle_degrees)))
    pitch = (width + CORE_GAP_UM) / max(math.cos(bend / 2), 0.3)
    poses = [Pose(1j * heading * pitch * number, heading, bend / length) for number in range(cores)]
    sides = np.linspace(-length / 2, length / 2, 65) + np.array([[-0.5j], [0.5j]]) * width
    outline = np.array([pose.to_slide(sides) for pose in poses])
    near = complex(outline.real.min() - MARGIN_UM, outline.imag.min() - MARGIN_UM)
    far = complex(outline.real.max() + MARGIN_UM, outline.imag.max() + MARGIN_UM)
    return [replace(pose, middle=pose.middle - near) for pose in poses], far - near
