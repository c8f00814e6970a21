"""What a reader of a result must know about how it came about."""

import math
from collections.abc import Iterator

from napari_panda.grading.result import Provenance
from napari_panda.grading.tile_scores import MIN_PATTERN_MM2, TileScores
from napari_panda.tissue.mask import LEFT_OUT_NAMES, SPOILT, Area, TissueMask

NOTABLE_MM2 = 0.05
NOTABLE_UNFAMILIAR_SHARE = 0.1


def spoilt_tissue_warning(mask: TissueMask, lost_mm2: float) -> str:
    """Where the tissue that was not graded could hold a focus large enough to count. `lost_mm2` could not be read."""
    causes = {
        "is obscured": mask.mm2(Area.OBSCURED),
        "is out of focus": mask.mm2(Area.BLUR),
        "could not be read": lost_mm2,
    }
    spoilt = sum(causes.values())
    if not lost_mm2 and spoilt < min(MIN_PATTERN_MM2, 0.05 * mask.tissue_mm2):
        return ""
    cause = " or ".join(name for name, area in causes.items() if area > spoilt / 20)
    share = min(spoilt / (mask.tissue_mm2 + mask.mm2(*SPOILT, Area.UNREADABLE)), 1)
    return f"{spoilt:.2f} mm² of the tissue ({share:.0%}) {cause}, and was not graded. It could change the grade."


def notes_on(
    source: Provenance, stated_mpp: float | None, mask: TissueMask, tiles: TileScores, seen: float
) -> Iterator[str]:
    if stated_mpp and not math.isclose(stated_mpp, source.mpp, rel_tol=1e-4):
        yield f"Graded at {source.mpp:.4g} µm per pixel, in place of the {stated_mpp:.4g} that the file states."
    if source.trained_on_slide:
        yield "The model was trained on this slide, so the result flatters it."
    if tiles.unfamiliar_share >= NOTABLE_UNFAMILIAR_SHARE:
        yield f"{tiles.unfamiliar_share:.0%} of the tissue is unlike the model's training data, so trust it less."
    if seen < 0.995:
        yield f"The grade rests on {seen:.0%} of the tissue."
    if notable := [area for area in (Area.INK, Area.DEBRIS) if mask.mm2(area) >= NOTABLE_MM2]:
        yield "Left out: {}.".format(", ".join(f"{mask.mm2(a):.2f} mm² of {LEFT_OUT_NAMES[a]}" for a in notable))
    if mask.mm2(Area.FOLD) >= NOTABLE_MM2:
        yield f"{mask.mm2(Area.FOLD):.2f} mm² may be folded. It was graded, and is marked."
    if source.augmented is False:
        yield "Test-time augmentation was left out, since no GPU was used."
    if source.pattern_model not in (None, source.model):
        yield f"The pattern map is from the model “{source.pattern_model}”."
