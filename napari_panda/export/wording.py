"""Results and reviews in words, the same in the panel, the reports and the terminal."""

from datetime import datetime

import numpy as np

from napari_panda.grading.gleason import BENIGN, ISUP_OF_SCORE
from napari_panda.grading.measurement import Composition, CoreMeasurement, Finding, Measurement
from napari_panda.grading.result import GradePrediction, Provenance
from napari_panda.grading.tile_scores import TileScores
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import VERDICTS, Verdict
from napari_panda.review.worklist import CaseSummary, Summary

RESEARCH_USE = "Research use, not for diagnosis"
GRADE_LABELS = ("Benign", "ISUP 1", "ISUP 2", "ISUP 3", "ISUP 4", "ISUP 5")
SCORE_LABELS = ("", "3+3", "3+4", "4+3", "8", "9–10")
NO_GRADE_LINES: dict[str | None, str] = {"unknown_spacing": "Needs its pixel size", "not_a_biopsy": "No slide grade"}
NOT_RULED_OUT = "Cancer not ruled out"
DOUBTS = {
    "incomplete": "Not all of the tissue was seen.",
    "unfamiliar": "The tissue is not known to be like the model's training data.",
}
FINDINGS: dict[Finding, str] = {
    "benign": "Benign",
    "3": "Gleason pattern 3",
    "4": "Gleason pattern 4",
    "5": "Gleason pattern 5",
    "cribriform": "Cribriform",
    "intraductal": "Intraductal",
    "perineural": "Perineural invasion",
    "excluded": "Excluded",
}


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def headline(answer: GradePrediction) -> str:
    if answer.call != "cancer":
        return short_grade(answer)
    return f"ISUP grade {answer.isup}" + f" · Gleason {answer.gleason}" * bool(answer.gleason)


def short_grade(answer: GradePrediction) -> str:
    if answer.call == "indeterminate":
        return NOT_RULED_OUT
    return GRADE_LABELS[answer.isup] if answer.gleason in (None, BENIGN) else short_score(answer.gleason)


def plausible_grades(answer: GradePrediction) -> str:
    low, high = answer.isup_range
    first = f"ISUP {low}" if low else "no cancer"
    return f"90% range: {first}" + f" to {high if low else GRADE_LABELS[high]}" * (high > low)


def short_score(score: str) -> str:
    """Of a map, which alone never makes tissue benign."""
    return "No tumour marked" if score == BENIGN else f"{score} (ISUP {ISUP_OF_SCORE[score]})"


def chances(answer: GradePrediction) -> str:
    return f"Cancer {percent(answer.cancer_probability)}  ·  ISUP 2 or more {percent(answer.significant_probability)}"


def cautions(answer: GradePrediction) -> list[str]:
    """Where the headline alone would mislead."""
    if answer.call == "indeterminate":
        return [f"{_why_not_benign(answer)} Check the most suspicious spots."]
    lines = []
    if (rival := answer.close_call) is not None:
        if 0 in (rival, answer.isup):
            lines.append(f"Close call between benign and cancer (ISUP {max(rival, answer.isup)}).")
        else:
            lines.append(f"Close call between ISUP {min(rival, answer.isup)} and {max(rival, answer.isup)}.")
    if (answer.isup > 0) != (answer.cancer_probability >= 0.5):
        lines.append(f"This model calls cancer from a probability of {percent(answer.operating_point)}.")
    elif answer.isup and np.argmax(answer.distribution) == 0:
        lines.append("Benign has the longest bar, but the cancer grades together are likelier.")
    return lines


def _why_not_benign(answer: GradePrediction) -> str:
    if answer.rule_out is None:
        return "No cancer was found, but this model cannot rule it out."
    if answer.doubt or not answer.familiar:
        return f"No cancer was found. {DOUBTS[answer.doubt or 'unfamiliar']}"
    return f"This model rules cancer out only under a probability of {percent(answer.rule_out)}."


def one_line(answer: GradePrediction) -> str:
    return " ".join([f"{headline(answer)}, cancer {percent(answer.cancer_probability)}.", *cautions(answer)])


def result_title(outcome: Outcome) -> str:
    """Tells it from the slide's other results."""
    day = datetime.fromtimestamp(outcome.made_ns / 1e9)
    return f"“{outcome.model}”, {day:%Y-%m-%d}, {outcome.key.mpp:.3g} µm/px"


def disagreement(map_score: str) -> str:
    return f"⚑ The model's own map gives {short_score(map_score)}."


def model_line(provenance: Provenance) -> str:
    uncalibrated = "" if provenance.calibrated else " Its probabilities are not calibrated."
    return f"Model “{provenance.model}”: {provenance.validation}{uncalibrated}"


def tile_line(tile: TileScores) -> str:
    """The values of a single tile."""
    first = [f"Cancer {percent(tile.cancer[0])}", f"uncertainty {tile.uncertainty[0]:.2f}"]
    if tile.expected_grade is not None:
        first.insert(1, f"grade {tile.expected_grade[0]:.1f}")
    if tile.patterns is None:
        return " · ".join(first)
    shares = (f"{name}: {percent(share)}" for name, share in zip("345", tile.patterns[0, 1:], strict=True))
    counted = f"\nIt counts as pattern {tile.assigned[0]}." if tile.assigned is not None and tile.assigned[0] else ""
    return f"{' · '.join(first)}\nPattern {' · '.join(shares)}{counted}"


def extent(millimetres: float, core: CoreMeasurement) -> str:
    return f"{millimetres:.1f} mm ({_share(millimetres / (core.length_mm or 1))})" if millimetres else "none"


def pattern_shares(part: Composition) -> str:
    shares = [f"{name}: {_share(share)}" for name, share in zip("345", part.shares, strict=True) if share]
    return " · ".join(shares)


def pattern_areas(part: Composition) -> str:
    areas = ", ".join(f"pattern {name} {area:.2f}" for name, area in zip("345", part.pattern_mm2, strict=True))
    return f"Tissue {part.tissue_mm2:.1f} mm², of which {areas} mm²."


def features(part: Composition) -> str:
    return ", ".join(FINDINGS[name] for name in part.features)


def measurement_line(measured: Measurement, confirmed: bool) -> str:
    if not measured.cores:
        return pattern_areas(measured)
    positive, cores = measured.positive_cores
    count = f"Cancer in {positive} of {cores} cores{'' if confirmed else ' (provisional)'}"
    return f"Map score: {short_score(measured.score)}\n{count}"


def region_grade(outcome: Outcome) -> str:
    if outcome.status != "graded":
        return "No grade"
    return short_grade(outcome.answer) if outcome.answer else short_score(outcome.totals.map_score or BENIGN)


def case_title(name: str) -> str:
    return name if name.casefold().startswith("case") else f"Case {name}"


def worklist_lines(slide: Summary) -> tuple[str, str]:
    """The model's state, and the review's."""
    model = "Model: hidden" if slide.graded else "Only by another model" if slide.graded_by_another else "Not graded"
    if slide.answer:
        model = f"Model: {short_grade(slide.answer)}{' ⚑' * slide.disagrees}{' ⚠' * bool(slide.warning)}"
    elif slide.outcome:
        model = NO_GRADE_LINES.get(slide.outcome.reason, "Cannot be graded")
    if not slide.verdicts:
        return model, "In progress" if slide.annotated else "Unreviewed"
    return model, f"✓ {VERDICTS[slide.verdicts[0].finding]}"


def signature(verdict: Verdict) -> str:
    return f"{verdict.reviewer}, {verdict.time:%Y-%m-%d %H:%M}" + ", blind" * verdict.blind


def verdict_line(verdict: Verdict) -> str:
    return f"{VERDICTS[verdict.finding]} · {signature(verdict)}"


def case_lines(case: CaseSummary) -> list[str]:
    lines = [f"{case.signed} of {case.slides} slides signed."]
    if case.highest_signed is not None:
        lines.append(f"Highest verdict: {GRADE_LABELS[case.highest_signed]}.")
    if case.cores:
        lines.append(f"Cancer in {case.positive_cores} of {case.cores} cores{' (provisional)' * case.provisional}.")
    if case.highest_predicted is not None:
        unsure = case.not_ruled_out and not case.highest_predicted
        lines.append(f"The model's highest: {NOT_RULED_OUT if unsure else GRADE_LABELS[case.highest_predicted]}.")
    if case.incomplete:
        lines.append(f"⚠ On {case.incomplete} of {case.slides} slides, some tissue was not graded.")
    return lines


def _share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
