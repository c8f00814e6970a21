"""From the members' opinions to one answer."""

from collections.abc import Sequence

import numpy as np

from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score, patterns_of, scores_of
from napari_panda.grading.passes import Pass
from napari_panda.grading.result import Answer
from napari_panda.models.distributions import PATTERNS, Probabilities, decide_grade, expected_grade
from napari_panda.models.member import Opinion
from napari_panda.models.model import Model

# How often each score occurs among PANDA's slides of its grade.
SCORE_PRIOR = {"4+4": 0.90, "3+5": 0.06, "5+3": 0.04, "4+5": 0.69, "5+4": 0.20, "5+5": 0.11}


def decide(model: Model, passes: Sequence[Pass], pattern_areas: Sequence[float] | None) -> Answer:
    """`passes` are those with graders. `pattern_areas` is from the model's own pattern head, if it has one."""
    operating_point = model.spec.calibration.operating_point
    opinions = first_opinions = [opinion for current in passes for opinion in current.opinions[0]]
    seen = min(current.first_opinion_mm2 / current.planned_mm2 for current in passes)
    if decide_grade(model.calibrate(mean_grade(opinions)), operating_point) == 0:
        # Benign must hold for every sheet, so the most suspicious one speaks for the slide.
        worst = [min(current.opinions, key=lambda sheet: mean_grade(sheet)[0]) for current in passes]
        opinions = [opinion for sheet in worst for opinion in sheet]
        seen = min(1 - current.lost_mm2 / current.planned_mm2 for current in passes)
    distribution, curve = model.calibrate(mean_grade(opinions)), mean_curve(opinions)
    isup = decide_grade(distribution, operating_point)
    return Answer(
        isup=isup,
        gleason=likeliest_score(isup, opinions, pattern_areas),
        distribution=tuple(distribution.tolist()),
        uncalibrated=tuple(mean_grade(opinions).tolist()),
        members=tuple(tuple(model.calibrate(opinion.grade).tolist()) for opinion in opinions),
        curve=None if curve is None else tuple(curve.tolist()),
        published_grade=published_grade(first_opinions),
        tissue_seen=round(seen, 4),
        operating_point=operating_point,
    )


def mean_grade(opinions: Sequence[Opinion]) -> Probabilities:
    return np.mean([opinion.grade for opinion in opinions], axis=0)


def mean_curve(opinions: Sequence[Opinion]) -> Probabilities | None:
    """Members with fewer bins are interpolated to the most."""
    curves = [opinion.curve for opinion in opinions if opinion.curve is not None]
    if not curves:
        return None
    axis = np.linspace(0, 1, max(map(len, curves)))
    resampled = [np.interp(axis, np.linspace(0, 1, len(curve)), curve) for curve in curves]
    return np.mean([curve / curve.sum() for curve in resampled], axis=0)


def published_grade(opinions: Sequence[Opinion]) -> int:
    """LDL: the highest bin, scaled back and rounded. Cumulative: the rounded sum of the sigmoids."""
    curve = mean_curve(opinions)
    if curve is None:
        return round(float(expected_grade(mean_grade(opinions))))
    return round(int(curve.argmax()) * 5 / (len(curve) - 1))


def likeliest_score(isup: int, opinions: Sequence[Opinion], pattern_areas: Sequence[float] | None) -> str | None:
    """The Gleason score within a grade."""
    candidates = scores_of(isup)
    primaries = [opinion.primary for opinion in opinions if opinion.primary is not None]
    if len(candidates) > 1 and primaries:
        primary = _likeliest_primary(isup, mean_grade(opinions), np.mean(primaries, axis=0))
        candidates = [score for score in candidates if patterns_of(score)[0] == primary]
    if len(candidates) == 1:
        return candidates[0]
    by_map = None if pattern_areas is None else biopsy_score(pattern_areas)
    if primaries and pattern_areas is not None and pattern_areas[2] > 0:  # 5+4 or 5+5
        return "5+5" if by_map == "5+5" else "5+4"
    return by_map if by_map in candidates else None


def _likeliest_primary(isup: int, grade: Probabilities, primary: Probabilities) -> int:
    """Fit a table of grade × primary pattern to both outputs, since other grades claim part of each pattern."""
    joint = np.zeros((len(grade), len(PATTERNS)))
    for score, score_grade in ISUP_OF_SCORE.items():
        joint[score_grade, PATTERNS.index(patterns_of(score)[0])] += SCORE_PRIOR.get(score, 1.0)
    for _ in range(20):
        joint *= (primary + 1e-6) / joint.sum(axis=0)
        joint *= ((grade + 1e-6) / joint.sum(axis=1))[:, None]
    return PATTERNS[int(joint[isup].argmax())]
