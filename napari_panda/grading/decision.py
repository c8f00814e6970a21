"""From the members' outputs to one answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score, patterns_of, scores_of
from napari_panda.grading.passes import Pass
from napari_panda.grading.result import Doubt, GradePrediction
from napari_panda.models.distributions import PATTERNS, Probabilities, expected_grade
from napari_panda.models.member import HeadOutput
from napari_panda.models.spec import Calibration

# How often each score occurs among PANDA's slides of its grade.
SCORE_PRIOR = {"4+4": 0.90, "3+5": 0.06, "5+3": 0.04, "4+5": 0.69, "5+4": 0.20, "5+5": 0.11}


def decide(
    calibration: Calibration,
    passes: Sequence[Pass],
    pattern_areas: Sequence[float] | None,
    doubt: Doubt | None = None,
    novelty: float | None = None,
) -> GradePrediction:
    """`passes` are those with graders. `pattern_areas` is from the model's own pattern head, if it has one."""
    outputs = first_outputs = [output for current in passes for output in current.outputs[0]]
    seen = min(current.first_output_mm2 / current.planned_mm2 for current in passes)
    if calibration.grade(mean_grade(outputs)) == 0:
        # Benign must hold for every mosaic, so the most suspicious one speaks for the slide.
        worst = [min(one.outputs, key=lambda mosaic: calibration.applied(mean_grade(mosaic))[0]) for one in passes]
        outputs = [output for mosaic in worst for output in mosaic]
        seen = min(1 - current.lost_mm2 / current.planned_mm2 for current in passes)
    output, curve = mean_grade(outputs), mean_curve(outputs)
    fields = _calibrated_fields(output, calibration)
    return GradePrediction(
        **fields,
        gleason=likeliest_score(fields["isup"], outputs, pattern_areas),
        uncalibrated=tuple(output.tolist()),
        members=tuple(tuple(calibration.applied(one.grade).tolist()) for one in outputs),
        curve=None if curve is None else tuple(curve.tolist()),
        published_grade=published_grade(first_outputs),
        tissue_seen=round(seen, 4),
        doubt="incomplete" if round(seen, 4) < 1 else doubt,
        novelty=novelty,
    )


def recalibrated(prediction: GradePrediction, calibration: Calibration) -> GradePrediction:
    """What the same outputs mean under another calibration. A Gleason score is kept while its grade is."""
    fields = _calibrated_fields(np.array(prediction.uncalibrated), calibration)
    return replace(prediction, **fields, gleason=prediction.gleason if fields["isup"] == prediction.isup else None)


def _calibrated_fields(output: Probabilities, calibration: Calibration) -> dict[str, Any]:
    """The fields of a prediction that its calibration decides."""
    return {
        "isup": int(calibration.grade(output)),
        "distribution": tuple(calibration.applied(output).tolist()),
        "operating_point": calibration.operating_point,
        "rule_out": calibration.rule_out,
        "range_level": calibration.range_level,
        "novelty_limit": calibration.novelty_limit,
    }


def mean_grade(outputs: Sequence[HeadOutput]) -> Probabilities:
    return np.average([output.grade for output in outputs], axis=0, weights=[output.weight for output in outputs])


def mean_curve(outputs: Sequence[HeadOutput]) -> Probabilities | None:
    """Members with fewer bins are interpolated to the most."""
    curves = [output.curve for output in outputs if output.curve is not None]
    if not curves:
        return None
    axis = np.linspace(0, 1, max(map(len, curves)))
    resampled = [np.interp(axis, np.linspace(0, 1, len(curve)), curve) for curve in curves]
    return np.mean([curve / curve.sum() for curve in resampled], axis=0)


def published_grade(outputs: Sequence[HeadOutput]) -> int:
    """LDL: the highest bin, scaled back and rounded. Cumulative: the rounded sum of the sigmoids."""
    curve = mean_curve(outputs)
    if curve is None:
        return round(float(expected_grade(mean_grade(outputs))))
    return round(int(curve.argmax()) * 5 / (len(curve) - 1))


def likeliest_score(isup: int, outputs: Sequence[HeadOutput], pattern_areas: Sequence[float] | None) -> str | None:
    """The Gleason score within a grade."""
    candidates = scores_of(isup)
    primaries = [output.primary for output in outputs if output.primary is not None]
    if len(candidates) > 1 and primaries:
        primary = _likeliest_primary(isup, mean_grade(outputs), np.mean(primaries, axis=0))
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
