"""The sample slide that ships with the plugin."""

from pathlib import Path

import numpy as np

from napari_panda.synthetic.biopsy import draw_biopsy
from napari_panda.synthetic.painting import GLASS
from napari_panda.synthetic.tiff import write_slide

MPP = 0.5
JPEG_QUALITY = 70


def write_sample(path: Path) -> None:
    """Two cores: benign tissue with patterns 3 and 4 above, and with patterns 4 and 5 below."""
    upper = draw_biopsy({3: 0.42, 4: 0.2}, seed=1, length_mm=5.0, width_mm=0.62, mpp=MPP, bend=0.32).image
    lower = draw_biopsy({4: 0.4, 5: 0.22}, seed=2, length_mm=4.7, width_mm=0.6, mpp=MPP, bend=-0.22).image
    # Both sides are multiples of 16, so that the levels are exactly 4 and 16 times smaller.
    height, width = (-(-side // 16) * 16 for side in (len(upper) + len(lower), upper.shape[1]))
    image = np.full((height, width, 3), GLASS, np.uint8)
    image[: len(upper), : upper.shape[1]] = upper
    image[-len(lower) :, -lower.shape[1] :] = lower
    write_slide(path, image, MPP, quality=JPEG_QUALITY)
