"""How one slide looks as a whole: its glass, the fill of unscanned areas, the strength of its stain, and its pens.

All of it is judged on cells of 8 × 8 overview pixels, about 64 µm wide.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from napari_panda.slides.source import WHITE, Rgb
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.morphology import Marked, grown, large_parts, parts_with, shrunk

Floats = NDArray[np.float32]
CELL_PX = 8
NEIGHBOURHOOD = list(product((-1, 0, 1), repeat=2))
DARK_LEVEL = 8  # added to each value, so that noise in dark pixels does not become a large absorbance
ABSORBANCE = -np.log((np.arange(256) + DARK_LEVEL) / (WHITE + DARK_LEVEL)).astype(np.float32)
# Glass is smooth, bright, and at most lightly tinted. The figures are absorbances unless they say otherwise.
GLASS_GRAIN, GLASS_STEP = 0.008, 6  # within a cell; and between neighbouring cells, of 255
DARKEST_GLASS, MAX_TINT, MAX_PINK_TINT = 0.8, 0.22, 0.15
WIDE_GLASS_MM2, NARROW_GLASS_MM2 = 0.25, 0.02
STAINED = 0.04
# How much a pen's hue varies: within a cell, the same after JPEG compression, and between neighbouring cells.
ONE_DYE, ONE_DYE_COMPRESSED, ONE_DYE_NEARBY = 0.011, 0.03, 0.006
DENSE_PEN, MIN_PEN_MM2, PEN_HUE_DISTANCE = 0.45, 0.02, 0.1
# Networks have learned from slides within these bounds, and get those as they are.
USUAL_GLASS, USUAL_TINT, USUAL_STRENGTH, TYPICAL_STRENGTH = 230, 7, (0.25, 2.2), (0.45, 1.2)


class CellStatistics:
    """Each cell's mean colour, and the covariance of its pixels' absorbances."""

    def __init__(self, overview: Grid) -> None:
        self.grid = Grid.covering(overview.size_um, CELL_PX * overview.cell_um)
        self.colour = np.full((*self.grid.shape, 3), WHITE, np.uint8)
        self.covariance = np.zeros((*self.grid.shape, 3, 3), np.float32)

    def add(self, top: int, left: int, pixels: Rgb) -> None:
        """A block of the overview, whose corner is that of a cell."""
        colour = np.asarray(Image.fromarray(pixels).reduce(CELL_PX))
        rows, columns = colour.shape[:2]
        box = np.s_[top // CELL_PX : top // CELL_PX + rows, left // CELL_PX : left // CELL_PX + columns]
        self.colour[box] = colour
        shown = colour.min(axis=-1) < WHITE
        padded = np.pad(pixels, [*((0, -side % CELL_PX) for side in pixels.shape[:2]), (0, 0)], mode="symmetric")
        cells = padded.reshape(rows, CELL_PX, columns, CELL_PX, 3).swapaxes(1, 2)[shown]
        values = ABSORBANCE[cells.reshape(-1, CELL_PX**2, 3)]
        values -= values.mean(axis=1, keepdims=True)
        self.covariance[box][shown] = values.swapaxes(1, 2) @ values / CELL_PX**2


@dataclass(frozen=True)
class Appearance:
    grid: Grid  # of the cells
    colour: Rgb  # of each cell
    glass: Rgb  # for each cell, the colour of the nearest bare glass
    fills: tuple[int, ...]  # the greys that stand for unscanned areas
    fill_hugs_tissue: bool  # the scan was trimmed to the tissue, so fill beside tissue hides none
    strength: float  # the green absorbance of well-stained tissue
    blueness: float  # the red absorbance of its tissue over the green: low with much eosin, near 1 with none
    pen_hues: Floats | None  # for the cells in and around a pen whose colour could be a stain's; zeros elsewhere
    lacks_glass: bool  # its background has a colour that no glass has

    def balanced(self, tile: Rgb, x: float, y: float) -> Rgb:
        """A tile from around (x, y) in µm, as it would look on clear glass and in a stain of usual strength."""
        row, column = (np.array([y, x]) // self.grid.cell_um).astype(int).clip(0, np.subtract(self.grid.shape, 1))
        glass = self.glass[row, column]
        gain = 1.0
        if not USUAL_STRENGTH[0] <= self.strength <= USUAL_STRENGTH[1]:
            gain = float(np.clip(self.strength, *TYPICAL_STRENGTH)) / self.strength
        elif glass.min() >= USUAL_GLASS and np.ptp(glass) <= USUAL_TINT:
            return tile
        table = WHITE * (np.arange(256) / glass[:, None]).clip(max=1) ** gain
        return np.asarray(Image.fromarray(tile).point(table.round().astype(int).ravel().tolist()))


def appearance_of(cells: CellStatistics) -> Appearance:
    absorbance, per_mm2 = ABSORBANCE[cells.colour], 1 / cells.grid.cell_mm2
    grain, steps = np.sqrt(cells.covariance[..., 1, 1]), highest(_steps(cells.colour))
    flat = grain < GLASS_GRAIN
    smooth = flat & (steps <= GLASS_STEP)
    if smooth.mean() < 0.5:  # perhaps each field of view is darker towards its edges, which changes no hue
        hue_steps = _steps(cells.colour[..., 1].astype(np.int16) - cells.colour[..., 0])
        unevenly_lit = (grain < 3 * GLASS_GRAIN) & (steps <= 4 * GLASS_STEP) & (hue_steps <= GLASS_STEP / 2)
        smooth = unevenly_lit if unevenly_lit.mean() > max(2 * smooth.mean(), 0.2) else smooth
    flat |= smooth
    # Nothing that a camera saw is exactly even and exactly grey.
    exact = (grain < 1e-3) & (highest(cells.colour) - lowest(cells.colour) <= 2)
    blank = exact & (steps == 0)
    textured = shrunk(~flat, 1)
    tint, pink = highest(absorbance) - lowest(absorbance), absorbance[..., 1] - absorbance[..., ::2].mean(axis=-1)
    glassy = flat & (highest(absorbance) < DARKEST_GLASS) & (tint < MAX_TINT) & (pink < MAX_PINK_TINT)
    bare = _bare_glass(cells.colour, glassy, smooth & ~(exact & grown(blank, 2)), textured, per_mm2)
    glass = _spread(cells.colour, bare)

    border = np.ones_like(flat)
    border[4:-4, 4:-4] = False
    fill = parts_with(blank & (cells.colour[..., 1] < glass[..., 1].astype(int) - 2 * GLASS_STEP), border)
    beside_tissue = grown(textured, 3)
    absorbance -= ABSORBANCE[glass]
    stained = shrunk(highest(absorbance) - lowest(absorbance) > STAINED / 2, 1) & (absorbance[..., 1] > STAINED)
    stained &= absorbance[..., 0] < absorbance[..., 1]
    pens = _pens(absorbance, cells.covariance, stained, textured, per_mm2)
    tissue = absorbance[stained & ~grown(pens, 2)]
    all_coloured = (tint > MAX_TINT).mean() > 0.5 and lowest(cells.colour).max() < 200
    return Appearance(
        grid=cells.grid,
        colour=cells.colour,
        glass=glass,
        fills=tuple({0, *np.unique(cells.colour[fill][:, 1]).tolist()}),
        fill_hugs_tissue=bool((fill & beside_tissue).sum() > (glassy & ~fill & beside_tissue).sum()),
        strength=float(np.percentile(tissue[:, 1], 75)) if len(tissue) else TYPICAL_STRENGTH[0],
        blueness=float(np.median(tissue[:, 0] / tissue[:, 1])) if len(tissue) else 0.0,
        pen_hues=hue(_nearest(absorbance, pens)) * grown(pens, 3)[..., None] if pens.any() else None,
        lacks_glass=bool(not bare.any() and all_coloured and textured.any() and (flat & ~glassy).mean() > 0.2),
    )


def per_pixel(cells: NDArray, box: tuple[slice, ...]) -> NDArray:
    """Values by cell, for each pixel in a box of the overview."""
    rows, columns = (np.arange(side.start, side.stop) // CELL_PX for side in box)
    return cells[rows[:, None], columns]


def highest(colours: NDArray) -> NDArray:
    """Of the three channels; several times as quick as `max`."""
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])


def lowest(colours: NDArray) -> NDArray:
    return np.minimum(np.minimum(colours[..., 0], colours[..., 1]), colours[..., 2])


def hue(absorbance: Floats) -> Floats:
    """The direction of an absorbance, which does not depend on how thick the dye lies."""
    return absorbance / np.linalg.norm(absorbance, axis=-1, keepdims=True).clip(1e-6)


def _steps(values: NDArray) -> NDArray:
    """The range of the values among each cell and its neighbours."""
    return ndimage.morphological_gradient(values, (3, 3, 1)[: values.ndim])


def _bare_glass(colour: Rgb, glassy: Marked, seen: Marked, textured: Marked, per_mm2: float) -> Marked:
    """Wide stretches of glass that a camera has `seen`, if they border the tissue.

    Otherwise the scan was trimmed to its tissue, and the glass is the commonest clear colour at the tissue's rim.
    """
    wide = large_parts(glassy & seen, max(NARROW_GLASS_MM2 * per_mm2, min(WIDE_GLASS_MM2 * per_mm2, glassy.sum() / 10)))
    green, beside_tissue = colour[..., 1], grown(textured, 3)
    clear = glassy & (green >= (np.percentile(green[textured], 97) if textured.any() else 0))
    rim = clear & beside_tissue if (clear & beside_tissue).sum() >= 4 * NARROW_GLASS_MM2 * per_mm2 else clear
    votes = np.bincount(green[rim], minlength=256).astype(float)
    votes[WHITE - 1 :] /= 8  # white is usually fill
    if wide.any() and (not textured.any() or 4 * (wide & beside_tissue).sum() >= votes.max()):
        return wide
    if not rim.any() or (votes.argmax() < WHITE - 1 and votes.max() < NARROW_GLASS_MM2 * per_mm2):
        return wide
    commonest = np.median(colour[rim & (green == votes.argmax())], axis=0).astype(np.int16)
    return glassy & (highest(np.abs(colour - commonest)) <= 1)


def _spread(colour: Rgb, bare: Marked) -> Rgb:
    """Every cell takes the colour of the nearest bare glass, which follows uneven light. Without any, it is white."""
    if not bare.any() or np.ptp(colour[bare], axis=0).max() <= 2:
        return np.broadcast_to(colour[bare][0] if bare.any() else np.uint8(WHITE), colour.shape)
    return ndimage.uniform_filter(_nearest(colour, bare).astype(np.float32), (3, 3, 1)).round().astype(np.uint8)


def _nearest(values: NDArray, marked: Marked) -> NDArray:
    """For every cell, the value of the nearest marked one."""
    return values[tuple(ndimage.distance_transform_edt(~marked, return_distances=False, return_indices=True))]


def _pens(absorbance: Floats, covariance: Floats, stained: Marked, textured: Marked, per_mm2: float) -> Marked:
    """A pen is one dye, so only its thickness varies. Tissue mixes two dyes, whose balance varies from cell to cell."""
    hues, spreads, density = hue(absorbance[stained]), covariance[stained], np.linalg.norm(absorbance[stained], axis=1)
    along = np.einsum("ni,nij,nj->n", hues, spreads, hues)
    within = np.sqrt((np.trace(spreads, axis1=1, axis2=2) - along).clip(0)) / density
    rows, columns = np.nonzero(stained)
    around = [absorbance[(rows + y) % len(stained), (columns + x) % stained.shape[1]] for y, x in NEIGHBOURHOOD]
    nearby = np.sqrt(hue(np.array(around)).var(axis=0).sum(axis=-1))
    one_dye = (within < ONE_DYE) | ((within < ONE_DYE_COMPRESSED) & (nearby < ONE_DYE_NEARBY))
    mixed = textured[stained] & (within > ONE_DYE) & (nearby > 1.5 * ONE_DYE_NEARBY)
    if mixed.sum() >= MIN_PEN_MM2 * per_mm2:  # tissue out of focus looks like one dye too, but keeps the tissue's hue
        distance = np.linalg.norm(hues - np.median(hues[mixed], axis=0), axis=1)
        foreign = distance > max(PEN_HUE_DISTANCE, np.percentile(distance[mixed], 60))
    else:
        foreign = textured[stained] & (along > (0.05 * density) ** 2)
    pens = np.zeros_like(stained)
    pens[stained] = one_dye & foreign & (density > DENSE_PEN)
    return large_parts(pens, MIN_PEN_MM2 * per_mm2)
