"""The sample slide that ships with the plugin."""

from pathlib import Path

import numpy as np

from napari_panda.synthetic.biopsy import draw_biopsy
from napari_panda.synthetic.tiff import write_slide

MPP = 0.5
JPEG_QUALITY = 56


def write_sample(path: Path) -> None:
    """Two cores: benign tissue with patterns 3 and 4 above, and with patterns 4 and 5 below."""
    upper = draw_biopsy({3: 0.44, 4: 0.18}, seed=1, length_mm=5.0, width_mm=0.6, mpp=MPP, bend=0.32).image
    lower = draw_biopsy({4: 0.42, 5: 0.2}, seed=2, length_mm=4.7, width_mm=0.58, mpp=MPP, bend=-0.22).image
    indented = np.pad(lower, ((0, 0), (upper.shape[1] - lower.shape[1], 0), (0, 0)), mode="edge")
    write_slide(path, np.vstack([upper, indented]), MPP, quality=JPEG_QUALITY)
