"""Grading as one generator, which the viewer, the command line and the library all consume."""

from collections import deque
from collections.abc import Iterator
from functools import cache

import numpy as np

from napari_panda.errors import ModelError, RefusedError
from napari_panda.grading.decision import likeliest_score, mean_curve, mean_grade, published_grade
from napari_panda.grading.passes import Pass
from napari_panda.grading.result import Core, Grading, Progress, Provenance
from napari_panda.grading.tile_scores import TileScores, joined, overlaid
from napari_panda.models.catalogue import BUNDLED
from napari_panda.models.distributions import decide_grade
from napari_panda.models.model import Model, by_tiling, load_model
from napari_panda.slides.slide import Slide
from napari_panda.tissue.cores import group_tiles
from napari_panda.tissue.mask import Area, TissueMask, find_tissue
from napari_panda.tissue.tiles import plan_tiles

MOST_LOST_TISSUE = 0.25
NOTABLE_INK_MM2 = 0.05


def grade(slide: Slide, model: Model | None = None, *, borrow_patterns: bool = True) -> Grading:
    """Grade a slide. Raises RefusedError where a grade would mean nothing."""
    result = deque(grade_steps(slide, model or load_model(), borrow_patterns=borrow_patterns), maxlen=1)[0]
    assert isinstance(result, Grading)
    return result


def grade_steps(slide: Slide, model: Model, *, borrow_patterns: bool = True) -> Iterator[Progress | Grading]:
    """Yields Progress, and last the Grading. Stop iterating to cancel.

    With `borrow_patterns`, the bundled model draws the pattern map for a model that cannot.
    """
    graders = [member for member in model.members if member.spec.network.slide_head]
    if not graders:
        raise ModelError(f"The model “{model.name}” scores tiles only, and cannot grade a slide. Choose another.")
    model.check_resolution(slide.known_mpp)
    yield Progress("Finding the tissue", 0.0)
    mask = find_tissue(slide)
    pattern_model = _pattern_model(slide, model, borrow_patterns)
    mappers = [member for member in pattern_model.members if member.spec.network.maps_cancer] if pattern_model else []
    groups = by_tiling(dict.fromkeys(mappers + graders))
    passes: list[Pass] = []
    for tiling, group in groups.items():
        plan = plan_tiles(slide, mask, tiling)
        current = Pass(tiling, plan, [m for m in group if m in graders], [m for m in group if m in mappers])
        for done, tiles in current.run(slide):
            yield Progress("Grading", (len(passes) + done) / len(groups), None if passes else tiles)
        passes.append(current)
    yield _conclude(slide, model, pattern_model, mask, passes)


def _conclude(slide: Slide, model: Model, pattern_model: Model | None, mask: TissueMask, passes: list[Pass]) -> Grading:
    operating_point = model.spec.calibration.operating_point
    grading_passes = [current for current in passes if current.graders]
    opinions = first_opinions = [opinion for current in grading_passes for opinion in current.opinions[0]]
    seen = min(current.first_opinion_mm2 / current.planned_mm2 for current in grading_passes)
    if decide_grade(model.calibrate(mean_grade(opinions)), operating_point) == 0:
        # Benign must hold for every sheet, so the most suspicious one speaks for the slide.
        worst = [min(current.opinions, key=lambda sheet: mean_grade(sheet)[0]) for current in grading_passes]
        opinions = [opinion for sheet in worst for opinion in sheet]
        seen = min(1 - current.lost_mm2 / current.planned_mm2 for current in grading_passes)
    distribution = model.calibrate(mean_grade(opinions))
    isup = decide_grade(distribution, operating_point)
    lost_mm2 = max(current.lost_mm2 for current in passes) + mask.mm2(Area.UNREADABLE)
    _refuse_if_too_damaged(slide, isup, lost_mm2, mask)
    tiles = overlaid([joined(current.scores) for current in passes])
    curve = mean_curve(opinions)
    return Grading(
        isup=isup,
        gleason=likeliest_score(isup, opinions, tiles.pattern_areas_mm2 if pattern_model is model else None),
        distribution=tuple(distribution.tolist()),
        uncalibrated=tuple(mean_grade(opinions).tolist()),
        members=tuple(tuple(model.calibrate(opinion.grade).tolist()) for opinion in opinions),
        curve=None if curve is None else tuple(curve.tolist()),
        published_grade=published_grade(first_opinions),
        tissue_seen=round(seen, 4),
        tiles=tiles,
        cores=_cores(tiles),
        mask=mask,
        notes=tuple(_notes(slide, model, pattern_model, mask, seen, lost_mm2)),
        provenance=Provenance(
            slide=slide.fingerprint,
            mpp=slide.known_mpp,
            mpp_given=slide.mpp_override is not None,
            model=model.name,
            model_version=model.version,
            validation=model.spec.validation,
            calibrated=bool(model.spec.calibration.fitted_on),
            operating_point=operating_point,
            pattern_model=pattern_model.name if pattern_model else None,
            trained_on_slide=slide.fingerprint in model.spec.data.fingerprints,
            device=str(model.device),
        ),
    )


def _refuse_if_too_damaged(slide: Slide, isup: int, lost_mm2: float, mask: TissueMask) -> None:
    if lost_mm2 > MOST_LOST_TISSUE * (mask.mm2(Area.TISSUE) + mask.mm2(Area.UNREADABLE)):
        verdict = "That is too much to grade the rest."
    elif lost_mm2 > 0 and isup == 0:
        verdict = "No cancer was found in the rest, but a partly read slide cannot be called benign."
    else:
        return
    raise RefusedError(f"{lost_mm2:.2f} mm² of {slide.path.name} cannot be read. {verdict} Copy or scan it again.")


def _notes(
    slide: Slide, model: Model, pattern_model: Model | None, mask: TissueMask, seen: float, lost_mm2: float
) -> Iterator[str]:
    if slide.fingerprint in model.spec.data.fingerprints:
        yield "The model was trained on this slide, so the result flatters it."
    if lost_mm2 > 0:
        yield f"{lost_mm2:.2f} mm² could not be read and was left out."
    if seen < 0.995:
        yield f"The grade rests on {seen:.0%} of the tissue."
    if (ink_mm2 := mask.mm2(Area.INK)) >= NOTABLE_INK_MM2:
        yield f"{ink_mm2:.2f} mm² of ink was not counted as tissue."
    if pattern_model and pattern_model is not model:
        yield f"The pattern map is from the model “{pattern_model.name}”."


def _cores(tiles: TileScores) -> tuple[Core, ...]:
    numbers = group_tiles(tiles.grid.centres(tiles.cells), tiles.grid.cell_um)
    cores = []
    for indices in np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1]):
        part = tiles[indices]
        (left, top), (right, bottom) = part.bounds[:, :2].min(axis=0).tolist(), part.bounds[:, 2:].max(axis=0).tolist()
        cores.append(Core((left, top, right, bottom), float(part.area_mm2.sum()), part.map_score))
    return tuple(cores)


def _pattern_model(slide: Slide, model: Model, borrow: bool) -> Model | None:
    if any(member.spec.network.maps_cancer for member in model.members):
        return model
    bundled = _bundled_model(str(model.device)) if borrow else None
    return bundled if bundled and slide.known_mpp <= bundled.spec.coarsest_mpp else None


@cache
def _bundled_model(device: str) -> Model:
    return load_model(BUNDLED, device)
