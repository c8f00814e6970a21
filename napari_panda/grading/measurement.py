"""Lengths, areas and the map score, from the pattern map and the pathologist's corrections. No inference here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_panda.grading.gleason import BENIGN, ISUP_OF_SCORE, biopsy_score
from napari_panda.grading.tile_scores import MIN_PATTERN_MM2, TileScores
from napari_panda.tissue.cores import Core, level_sets, nearest_core
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import TissueMask
from napari_panda.tissue.outline import covered_cells

Finding = Literal["benign", "3", "4", "5", "cribriform", "intraductal", "excluded", "perineural"]
Correction = tuple[Finding, shapely.Geometry]
FEATURES: tuple[Finding, ...] = ("cribriform", "intraductal", "perineural")
SAMPLE_UM = 16.0
MAX_SAMPLES = 300_000
STEP_UM = 40.0  # along the axis
EXCLUDED, INTRADUCTAL = -1, 6
CODES = {"benign": 0, "3": 3, "4": 4, "5": 5, "cribriform": 4, "intraductal": INTRADUCTAL, "excluded": EXCLUDED}


@dataclass(frozen=True)
class Composition:
    tissue_mm2: float
    pattern_mm2: tuple[float, ...]  # of patterns 3, 4 and 5
    features: tuple[Finding, ...]

    @property
    def score(self) -> str:
        return biopsy_score(self.pattern_mm2)

    @property
    def isup(self) -> int:
        return ISUP_OF_SCORE[self.score]

    @property
    def shares(self) -> tuple[float, ...]:
        """Of patterns 3, 4 and 5 in the tumour."""
        return tuple(area / (sum(self.pattern_mm2) or 1) for area in self.pattern_mm2)


@dataclass(frozen=True)
class CoreMeasurement(Composition):
    length_mm: float
    tumour_mm: float  # without the benign gaps between foci
    span_mm: float  # from the first focus to the last
    counts: bool  # False if excluded, or a less involved level of another


@dataclass(frozen=True)
class Measurement(Composition):
    """Over the cores that count, or over all the tissue where there are no cores."""

    cores: tuple[CoreMeasurement, ...]

    @property
    def positive_cores(self) -> tuple[int, int]:
        """Those with cancer, and all."""
        counted = [core for core in self.cores if core.counts]
        return sum(core.score != BENIGN for core in counted), len(counted)


class TissueMap:
    """The tissue as sample points, each with its core, its place along that core and its predicted pattern."""

    def __init__(self, mask: TissueMask, tiles: TileScores | None, cores: Sequence[Core]) -> None:
        self._cores = cores
        sample_um = max(SAMPLE_UM, 1000 * (mask.tissue_mm2 / MAX_SAMPLES) ** 0.5)
        self._grid = Grid.covering(mask.grid.size_um, sample_um)
        share = mask.tissue_share(self._grid)
        self._places = np.flatnonzero(share)
        self._areas = share[share > 0].astype(float) * self._grid.cell_mm2
        self._points = self._grid.centres(np.argwhere(share))
        self._core_of = nearest_core(cores, self._points)
        self._members = [np.flatnonzero(self._core_of == number) for number in range(len(cores) or 1)]
        self._steps = [c.steps_along(self._points[own], STEP_UM) for c, own in zip(cores, self._members, strict=False)]
        self._levels = level_sets(cores) or [[0]]
        self._pooled = [np.concatenate([self._members[number] for number in levels]) for levels in self._levels]
        self._predicted = self._predicted_patterns(tiles)

    def measure(self, corrections: Sequence[Correction] = ()) -> Measurement:
        """Later corrections lie over earlier ones."""
        codes, findings = self._predicted.copy(), np.full(len(self._points), -1, np.int8)
        perineural = np.zeros(len(codes), bool)
        for finding, outline in corrections:
            inside = self._inside(outline)
            if finding == "perineural":
                perineural |= inside
            else:
                codes[inside], findings[inside] = CODES[finding], FEATURES.index(finding) if finding in FEATURES else -1
        marks = np.column_stack([findings == 0, findings == 1, perineural & (codes != EXCLUDED)])
        for own in self._pooled:
            if np.isin(codes[own], (3, 4, 5)).any():  # intraductal carcinoma is graded only beside invasive cancer
                codes[own[codes[own] == INTRADUCTAL]] = 4
        cores = self._measure_cores(codes, marks)
        counted: Sequence[Composition] = [core for core in cores if core.counts]
        counted = counted if cores else [self._composition(self._members[0], codes, marks)]
        return Measurement(
            tissue_mm2=sum(part.tissue_mm2 for part in counted),
            pattern_mm2=tuple(sum(part.pattern_mm2[index] for part in counted) for index in range(3)),
            features=tuple(name for name in FEATURES if any(name in part.features for part in counted)),
            cores=cores,
        )

    def _predicted_patterns(self, tiles: TileScores | None) -> NDArray[np.int8]:
        if tiles is None or tiles.pattern is None:
            return np.zeros(len(self._points), np.int8)
        image = np.zeros(tiles.grid.shape, np.int8)
        image[tuple(tiles.cells.T)] = tiles.pattern * tiles.in_foci if tiles.assigned is None else tiles.assigned
        columns, rows = ((self._points - (tiles.grid.x, tiles.grid.y)) // tiles.grid.cell_um).astype(int).T
        patterns = image[rows.clip(0, tiles.grid.rows - 1), columns.clip(0, tiles.grid.columns - 1)]
        if tiles.assigned is not None:
            return patterns
        for own in self._pooled:
            areas = np.bincount(patterns[own], self._areas[own], 6)
            counted = [pattern for pattern in (3, 4, 5) if areas[pattern] >= MIN_PATTERN_MM2]
            if not counted and areas[3:].sum() >= MIN_PATTERN_MM2:
                counted = [3 + int(areas[3:].argmax())]
            # Too little of a pattern is still tumour, and joins the nearest pattern that counts.
            nearest = [min(counted, key=lambda other: abs(other - pattern), default=0) for pattern in (3, 4, 5)]
            patterns[own] = np.array([0, 0, 0, *nearest])[patterns[own]]
        return patterns

    def _inside(self, outline: shapely.Geometry) -> NDArray[np.bool_]:
        """However small a region is, it counts."""
        inside = covered_cells(outline, self._grid).take(self._places)
        if not inside.any() and not outline.is_empty:
            distances = np.linalg.norm(self._points - outline.representative_point().coords[0], axis=1)
            inside[distances.argmin()] = distances.min() <= self._grid.cell_um
        return inside

    def _composition(self, own: NDArray[np.intp], codes: NDArray[np.int8], marks: NDArray[np.bool_]) -> Composition:
        areas = np.bincount(codes[own] + 1, self._areas[own], INTRADUCTAL + 2)[1:]
        features = tuple(name for name, marked in zip(FEATURES, marks[own].T, strict=True) if marked.any())
        return Composition(float(areas.sum()), tuple(areas[3:6].tolist()), features)

    def _measure_cores(self, codes: NDArray[np.int8], marks: NDArray[np.bool_]) -> tuple[CoreMeasurement, ...]:
        """Of a core's levels, the one with most tumour counts. It gives its lengths, and the patterns of them all."""
        lengths = [
            _lengths(core, steps, codes[own])
            for core, steps, own in zip(self._cores, self._steps, self._members, strict=False)
        ]
        measured = {}
        for levels, pooled in zip(self._levels if self._cores else [], self._pooled, strict=False):
            most_involved = max(levels, key=lambda number: (lengths[number][1], lengths[number][0]))
            for number in levels:
                part = self._composition(pooled if number == most_involved else self._members[number], codes, marks)
                counts = number == most_involved and not self._cores[number].excluded
                measured[number] = CoreMeasurement(
                    part.tissue_mm2, part.pattern_mm2, part.features, *lengths[number], counts
                )
        return tuple(measured[number] for number in range(len(self._cores)))


def _lengths(core: Core, steps: NDArray[np.intp], codes: NDArray[np.int8]) -> tuple[float, float, float]:
    """The core, its tumour, and the tumour with gaps. A step counts as tumour if any of its width is."""
    count = core.step_count(STEP_UM)
    tumour, excluded, kept = (
        np.bincount(steps[chosen], minlength=count) > 0
        for chosen in (np.isin(codes, (3, 4, 5)), codes == EXCLUDED, codes != EXCLUDED)
    )
    present = kept | ~excluded
    between = np.maximum.accumulate(tumour) & np.maximum.accumulate(tumour[::-1])[::-1]
    whole, foci, span = (float(core.length_mm * marked.mean()) for marked in (present, tumour, between & present))
    return whole, foci, span
