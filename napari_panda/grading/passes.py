"""Running the members that share a tiling over one slide."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from napari_panda.errors import SlideError
from napari_panda.grading.tile_scores import TileScores, joined
from napari_panda.models.distributions import Probabilities
from napari_panda.models.member import HeadOutput, Member
from napari_panda.models.model import TILE_BATCH
from napari_panda.slides.slide import Slide
from napari_panda.slides.source import Rgb
from napari_panda.tissue.grid import Cells, Grid
from napari_panda.tissue.tiles import TilePlan, Tiling, assemble_mosaic, read_tiles

FIRST_BATCH = 16  # so that a heatmap begins at once


@dataclass
class Pass:
    tiling: Tiling
    plan: TilePlan
    graders: list[Member]  # whose slide head is asked
    mappers: list[Member]  # whose pattern head is asked
    scores: list[TileScores] = field(default_factory=list)
    outputs: list[list[HeadOutput]] = field(default_factory=list)  # each grader's, on the bag or on each mosaic
    first_output_mm2: float = 0.0  # the tissue that outputs[0] rests on
    _features: dict[Member, list[torch.Tensor]] = field(default_factory=dict)

    @property
    def planned_mm2(self) -> float:
        return float(self.plan.tissue.sum(dtype=float)) * self.plan.grid.cell_mm2

    @property
    def lost_mm2(self) -> float:
        """Tissue in tiles that could not be read."""
        return round(self.planned_mm2 - sum(float(scores.area_mm2.sum()) for scores in self.scores), 9)

    def run(self, slide: Slide) -> Iterator[tuple[float, TileScores | None]]:
        """Yields the share done, and the tiles just finished."""
        yield from self._run_bag(slide) if self.tiling.layout == "bag" else self._run_mosaics(slide)

    def part(self, chosen: Callable[[Grid, Cells], NDArray[np.bool_]]) -> "Pass | None":
        """This finished pass over a bag, on some of its tiles, if any of them were read. It needs no new inference."""
        plan, scores = self.plan, joined(self.scores)
        planned, scored = chosen(plan.grid, plan.cells) & (plan.tissue > 0), chosen(plan.grid, scores.cells)
        if not scored.any():
            return None
        plan = replace(plan, cells=plan.cells[planned], tissue=plan.tissue[planned])
        part = Pass(self.tiling, plan, self.graders, [], [scores[scored]])
        part._features = {member: [torch.cat(parts)[torch.tensor(scored)]] for member, parts in self._features.items()}
        part._judge_bag()
        return part

    def _run_bag(self, slide: Slide) -> Iterator[tuple[float, TileScores | None]]:
        for batch, tiles, readable in self._batches(slide, TILE_BATCH, FIRST_BATCH):
            embedded = {member: member.embed(tiles) for member in dict.fromkeys(self.graders + self.mappers)}
            for member in self.graders:
                self._features.setdefault(member, []).append(embedded[member][torch.tensor(readable)])
            patterns = _mean([member.patterns(embedded[member]) for member in self.mappers])
            grades = _mean([member.tile_grades(embedded[member]) for member in self.graders])
            novelty = _mean([member.novelty(embedded[member]) for member in self.graders or self.mappers])
            yield batch.stop / len(self.plan.cells), self._record(batch, readable, patterns, grades, novelty)
        self._require_tiles(slide)
        self._judge_bag()

    def _judge_bag(self) -> None:
        tissue = np.concatenate([scores.tissue for scores in self.scores])
        self.outputs = [[member.head_output(torch.cat(self._features[member]), tissue) for member in self.graders]]
        self.first_output_mm2 = self.planned_mm2 - self.lost_mm2

    def _run_mosaics(self, slide: Slide) -> Iterator[tuple[float, TileScores | None]]:
        side = self.tiling.sheet_side
        steps = len(self.graders) * -(-len(self.plan.cells) // side**2)
        for batch, tiles, readable in self._batches(slide, side**2):
            mosaic = assemble_mosaic(tiles, self.tiling)
            self.outputs.append([])
            grades = []
            for member in self.graders:
                views, cells = member.embed_mosaic(mosaic)
                self.outputs[-1].append(member.mosaic_output(views))
                grades.append(member.tile_grades(cells[self.tiling.slots[: len(tiles)].tolist()]))
                yield sum(map(len, self.outputs)) / steps, None
            yield sum(map(len, self.outputs)) / steps, self._record(batch, readable, None, _mean(grades), None)
        self._require_tiles(slide)
        self.first_output_mm2 = float(self.scores[0].area_mm2.sum())

    def _batches(self, slide: Slide, size: int, first: int = 0) -> Iterator[tuple[slice, Rgb, NDArray[np.bool_]]]:
        start = 0
        for tiles, readable in read_tiles(slide, self.plan, size, first):
            yield slice(start, start := start + len(tiles)), tiles, readable

    def _record(
        self,
        batch: slice,
        readable: NDArray[np.bool_],
        patterns: Probabilities | None,
        grades: Probabilities | None,
        novelty: Probabilities | None,
    ) -> TileScores:
        scores = TileScores(self.plan.grid, self.plan.cells[batch], self.plan.tissue[batch], patterns, grades, novelty)
        self.scores.append(scores[readable & (scores.tissue > 0)])
        return self.scores[-1]

    def _require_tiles(self, slide: Slide) -> None:
        if not any(self.scores):
            raise SlideError(f"{slide.path.name} is damaged: its tissue cannot be read. Copy or scan it again.")


def _mean(values: Sequence[Probabilities | None]) -> Probabilities | None:
    given = [value for value in values if value is not None]
    return np.mean(given, axis=0) if given else None
