"""Seeded synthetic H&E prostate biopsies with known patterns, for the sample slide, tests and training checks."""

from napari_panda.synthetic.biopsy import Biopsy, draw_biopsy
from napari_panda.synthetic.cohort import write_cohort
from napari_panda.synthetic.tiff import write_mask, write_slide

__all__ = ["Biopsy", "draw_biopsy", "write_cohort", "write_mask", "write_slide"]
