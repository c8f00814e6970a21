"""The layers drawn over the slide on show."""

import math

import napari
import numpy as np
from napari.layers import Image
from numpy.typing import NDArray
from scipy.ndimage import binary_erosion

from napari_panda.export.heatmaps import FOLD_OUTLINE, LEFT_OUT, LONGEST_SIDE, Heatmap
from napari_panda.grading.measurement import Correction
from napari_panda.grading.tile_scores import TileScores
from napari_panda.tissue.grid import Grid
from napari_panda.tissue.mask import LEFT_OUT_NAMES, Area, TissueMask
from napari_panda.viewer.reader import OVERLAY_KEY, placement


class Overlay:
    """One image layer that exists only while it has something to show."""

    def __init__(self, viewer: napari.Viewer, name: str, **settings: object) -> None:
        self._viewer, self._name, self._settings = viewer, name, settings
        self._grid: Grid | None = None
        self.layer: Image | None = None

    def draw(self, image: NDArray[np.uint8], grid: Grid) -> None:
        layers, place = self._viewer.layers, placement(grid.cell_um, grid.x, grid.y)
        selected = layers.selection.active
        if self.layer is not None and self.layer in layers:
            self.layer.data = image
            if grid != self._grid:
                self.layer.scale, self.layer.translate = place["scale"], place["translate"]
        else:
            self.layer = Image(image, name=self._name, interpolation2d="nearest", **place, **self._settings)
            self.layer.metadata[OVERLAY_KEY] = True
            layers.append(self.layer)
            layers.selection.active = selected
        self._grid = grid

    def clear(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)


class Overlays:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.heatmap = Overlay(viewer, "Heatmap", rgb=True)
        self.left_out = Overlay(viewer, "Left out", rgb=True)
        self._tiles: TileScores | None = None
        self._mask: TissueMask | None = None

    def show(
        self, tiles: TileScores | None, heatmap: Heatmap, mask: TissueMask | None, corrections: list[Correction]
    ) -> None:
        self._tiles = tiles
        if tiles is None:
            self.heatmap.clear()
        else:
            self.heatmap.draw(*heatmap.paint(tiles, mask, corrections))
        if mask is not self._mask:
            self._mask = mask
            if mask is not None and mask.mm2(*LEFT_OUT_NAMES, Area.FOLD):
                grid = Grid.covering(
                    mask.grid.size_um, mask.grid.cell_um * math.ceil(max(mask.grid.shape) / LONGEST_SIDE)
                )
                image = np.zeros((*grid.shape, 4), np.uint8)
                folds = mask.share_of(grid, Area.FOLD) > 0
                image[folds & ~binary_erosion(folds)] = FOLD_OUTLINE
                image[mask.share_of(grid, *LEFT_OUT_NAMES) > 0] = LEFT_OUT
                self.left_out.draw(image, grid)
            else:
                self.left_out.clear()

    def clear(self) -> None:
        self._tiles = self._mask = None
        self.heatmap.clear()
        self.left_out.clear()

    def style(self, visible: bool, opacity: float) -> None:
        for layer in (self.heatmap.layer, self.left_out.layer):
            if layer is not None and (layer.visible, layer.opacity) != (visible, opacity):
                layer.visible, layer.opacity = visible, opacity

    def area_at(self, x: float, y: float) -> Area:
        cell = self._mask.grid.cell_at(x, y) if self._mask else None
        return Area(self._mask.areas[cell]) if self._mask and cell else Area.GLASS

    def tile_at(self, x: float, y: float) -> TileScores | None:
        if self._tiles is None or (cell := self._tiles.grid.cell_at(x, y)) is None:
            return None
        return self._tiles[(self._tiles.cells == cell).all(axis=1)] or None
