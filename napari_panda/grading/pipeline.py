"""Grading as one generator, which the viewer, the command line and the library all consume."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_panda.errors import ModelError, RefusedError
from napari_panda.grading.decision import decide
from napari_panda.grading.notes import NOTABLE_UNFAMILIAR_SHARE, notes_on, spoilt_tissue_warning
from napari_panda.grading.passes import Pass
from napari_panda.grading.result import Doubt, GradePrediction, Grading, Progress, Provenance
from napari_panda.grading.tile_scores import TileScores, joined, overlaid
from napari_panda.models.member import Member
from napari_panda.models.model import Model, by_tiling, cached_model, load_model
from napari_panda.models.zoo.catalogue import BUNDLED
from napari_panda.slides.slide import Slide
from napari_panda.tissue.cores import Core, Specimen, find_cores, nearest_core, suggest_specimen
from napari_panda.tissue.detection import find_tissue
from napari_panda.tissue.grid import Cells, Grid
from napari_panda.tissue.mask import SPOILT, Area, TissueMask
from napari_panda.tissue.outline import restricted, tissue_pieces
from napari_panda.tissue.serial_sections import with_levels
from napari_panda.tissue.tiles import plan_tiles

MAX_LOST_SHARE = 0.25
MAX_SPOILT_SHARE_IF_BENIGN, MAX_SPOILT_MM2_IF_BENIGN = 0.05, 0.15


def grade(slide: Slide, model: Model | None = None, **options: Any) -> Grading:
    """Grade a slide, with the options of `grade_steps`. Raises RefusedError where a grade would mean nothing."""
    result = deque(grade_steps(slide, model or load_model(), **options), maxlen=1)[0]
    assert isinstance(result, Grading)
    return result


def grade_steps(
    slide: Slide,
    model: Model,
    *,
    region: shapely.Geometry | None = None,
    specimen: Specimen | None = None,
    grade_only: bool = False,
    find_tissue: Callable[[Slide], TissueMask] = find_tissue,
) -> Iterator[Progress | Grading]:
    """Yields Progress, and last the Grading. Stop iterating to cancel.

    `region`, in µm, is graded alone. `specimen` replaces what the tissue's shape suggests.
    `grade_only` skips the cores, and a borrowed pattern map unless a benign call needs its check of familiarity.
    `find_tissue` can be replaced by a cached version.
    """
    graders = [member for member in model.members if member.spec.network.slide_head]
    if not graders and region is None:
        raise ModelError(
            f"The model “{model.name}” scores tiles only. Draw a region to grade, or choose another model."
        )
    model.check_resolution(slide.known_mpp)
    yield Progress("Finding the tissue", 0.0)
    mask = find_tissue(slide) if region is None else restricted(find_tissue(slide), region)
    if not mask.tissue_mm2:
        raise RefusedError("There is no tissue in that region.", "no_tissue")
    needs_detector = model.spec.calibration.rule_out is not None and not any(m.detects_novelty for m in graders)
    pattern_model, mappers = _mappers(slide, model, borrow=needs_detector or not grade_only)
    grids = [
        (tiling, shift, group)
        for tiling, group in by_tiling(dict.fromkeys(mappers + graders)).items()
        for shift in ((0.0, 0.5) if model.augmented and tiling.is_mosaic else (0.0,))
    ]
    passes: list[Pass] = []
    for number, (tiling, shift, group) in enumerate(grids):
        plan = plan_tiles(slide, mask, tiling, shift)
        passes.append(Pass(tiling, plan, [m for m in group if m in graders], [m for m in group if m in mappers]))
        for done, finished in passes[-1].run(slide):
            yield Progress(
                "Grading", (number + done) / len(grids), None if number else finished, _so_far(model, passes)
            )

    tiles = overlaid([joined(current.scores) for current in passes])
    own_tiles = tiles if pattern_model is model else None
    lost_mm2 = max(current.lost_mm2 for current in passes) + mask.mm2(Area.UNREADABLE)
    passes = [current for current in passes if current.graders]
    warning = spoilt_tissue_warning(mask, lost_mm2)
    calibration = model.spec.calibration
    if pattern_model and not calibration.novelty_limit:  # a borrowed detector comes with its own limit
        calibration = calibration.model_copy(update={"novelty_limit": pattern_model.spec.calibration.novelty_limit})
    judge = partial(decide, calibration, doubt=_doubt(tiles, warning), novelty=tiles.mean_novelty)
    prediction = judge(passes, own_tiles.pattern_areas_mm2 if own_tiles else None) if passes else None
    _refuse_if_too_damaged(slide, prediction, lost_mm2, mask)
    pieces, provenance = tissue_pieces(mask), _provenance(slide, model, pattern_model, specimen is not None)
    specimen = specimen or ("biopsy" if region else suggest_specimen(pieces))
    cores = find_cores(pieces) if specimen == "biopsy" and not (grade_only or region) else []
    cores = with_levels(cores, mask.appearance) if mask.appearance and len(cores) > 1 else cores
    core_answers = [
        prediction if len(cores) == 1 else _core_answer(judge, passes, own_tiles, partial(_in_core, cores, number))
        for number in range(len(cores))
    ]
    yield Grading(
        prediction=prediction,
        specimen=specimen,
        tiles=tiles,
        cores=tuple(cores),
        core_answers=tuple(core_answers),
        mask=replace(mask, appearance=None),
        remarks=tuple(notes_on(provenance, slide.stated_mpp, mask, tiles, prediction.tissue_seen if prediction else 1)),
        provenance=provenance,
        warning=warning,
    ).as_specimen(specimen)


def _so_far(model: Model, passes: list[Pass]) -> GradePrediction | None:
    begun = [current for current in passes if current.graders and current.outputs]
    return decide(model.spec.calibration, begun, None, "incomplete") if begun else None


def _doubt(tiles: TileScores, warning: str) -> Doubt | None:
    """Tissue that no network could check for novelty counts as unfamiliar."""
    if warning:
        return "incomplete"
    return "unfamiliar" if tiles.novelty is None or tiles.unfamiliar_share >= NOTABLE_UNFAMILIAR_SHARE else None


def _in_core(cores: list[Core], number: int, grid: Grid, cells: Cells) -> NDArray[np.bool_]:
    return nearest_core(cores, grid.centres(cells)) == number


def _core_answer(
    judge: Callable[..., GradePrediction],
    passes: list[Pass],
    tiles: TileScores | None,
    chosen: Callable[[Grid, Cells], NDArray],
) -> GradePrediction | None:
    """None for a core too small for a tile, or one that looks benign but was only partly read.

    None also from mosaic models, for which each core would take as long as the slide. Grade it as a region.
    """
    if any(current.tiling.is_mosaic for current in passes):
        return None
    parts = [part for current in passes if (part := current.part(chosen))]
    if not parts:
        return None
    answer = judge(parts, tiles[chosen(tiles.grid, tiles.cells)].pattern_areas_mm2 if tiles else None)
    return None if answer.isup == 0 and answer.tissue_seen < 1 else answer


def _provenance(slide: Slide, model: Model, pattern_model: Model | None, specimen_given: bool) -> Provenance:
    return Provenance(
        slide=slide.fingerprint,
        mpp=slide.known_mpp,
        mpp_given=slide.mpp_override is not None,
        model=model.name,
        model_version=model.version,
        validation=model.spec.validation,
        calibrated=bool(model.spec.calibration.fitted_on),
        pattern_model=pattern_model.name if pattern_model else None,
        trained_on_slide=model.spec.data.includes(slide.fingerprints),
        device=str(model.device),
        specimen_given=specimen_given,
        augmented=None if model.spec.augmentation == "off" else model.augmented,
    )


def _refuse_if_too_damaged(slide: Slide, prediction: GradePrediction | None, lost_mm2: float, mask: TissueMask) -> None:
    spoilt_mm2 = mask.mm2(*SPOILT)
    share = spoilt_mm2 / (mask.tissue_mm2 + spoilt_mm2)
    if (
        prediction
        and prediction.isup == 0
        and (share > MAX_SPOILT_SHARE_IF_BENIGN or spoilt_mm2 > MAX_SPOILT_MM2_IF_BENIGN)
    ):
        raise RefusedError(
            f"{share:.0%} of the tissue on {slide.path.name} is obscured or out of focus. No cancer was found in the "
            "rest, but a slide cannot be called benign on a part of it. Clean the glass and scan it again.",
            "spoilt_tissue",
        )
    if lost_mm2 > MAX_LOST_SHARE * (mask.tissue_mm2 + mask.mm2(Area.UNREADABLE)):
        verdict = "That is too much to grade the rest."
    elif lost_mm2 > 0 and prediction and prediction.isup == 0:
        verdict = "A partly read slide cannot be called benign, so it gets no grade."
    else:
        return
    raise RefusedError(
        f"{lost_mm2:.2f} mm² of {slide.path.name} cannot be read. {verdict} Copy or scan it again.", "damaged"
    )


def _mappers(slide: Slide, model: Model, borrow: bool) -> tuple[Model | None, list[Member]]:
    """The members that draw the pattern map, and their model."""
    if not any(member.spec.network.slide_head for member in model.members):
        return model, model.members  # in a region that the user drew, it need not know benign
    if own := [member for member in model.members if member.spec.network.maps_cancer]:
        return model, own
    bundled = cached_model(BUNDLED, str(model.device)) if borrow else None
    if bundled is None or slide.known_mpp > bundled.spec.coarsest_mpp:
        return None, []
    return bundled, bundled.members
