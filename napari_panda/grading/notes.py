"""What a reader of a result must know about how it came about."""

from collections.abc import Iterator

from napari_panda.grading.result import Provenance
from napari_panda.grading.tile_scores import TileScores
from napari_panda.tissue.mask import LEFT_OUT_NAMES, Area, TissueMask

NOTABLE_MM2 = 0.05
NOTABLE_UNFAMILIAR_SHARE = 0.1


def notes_on(source: Provenance, mask: TissueMask, tiles: TileScores, seen: float, lost_mm2: float) -> Iterator[str]:
    if source.trained_on_slide:
        yield "The model was trained on this slide, so the result flatters it."
    if tiles.unfamiliar_share >= NOTABLE_UNFAMILIAR_SHARE:
        yield f"{tiles.unfamiliar_share:.0%} of the tissue is unlike the model's training data, so trust it less."
    if lost_mm2 > 0:
        yield f"{lost_mm2:.2f} mm² could not be read and was left out."
    if seen < 0.995:
        yield f"The grade rests on {seen:.0%} of the tissue."
    if notable := [area for area in LEFT_OUT_NAMES if area != Area.UNREADABLE and mask.mm2(area) >= NOTABLE_MM2]:
        yield "Left out: {}.".format(", ".join(f"{mask.mm2(a):.2f} mm² of {LEFT_OUT_NAMES[a]}" for a in notable))
    if source.pattern_model not in (None, source.model):
        yield f"The pattern map is from the model “{source.pattern_model}”."
