"""Choosing a heatmap, and reading it."""

import napari
import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Slider
from qtpy.QtCore import QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_panda.export.heatmaps import HEATMAPS, LEFT_OUT, Colour, Heatmap, heatmaps_for
from napari_panda.export.wording import tile_line
from napari_panda.grading.tile_scores import TileScores
from napari_panda.tissue.mask import LEFT_OUT_NAMES, Area
from napari_panda.viewer.canvas.overlays import Overlays
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import Palette, label, row, stack

TOGGLE_KEY = "H"
EOSIN = QColor("#ecc3da")  # what clear parts of the legend show through to
REDRAW_MS = 600  # drawing after every batch would take the cores from grading
HINT = "Point at the tissue to see its values.\n"


class Legend(QWidget):
    def __init__(self, colours: Palette) -> None:
        super().__init__()
        self.colours = colours
        self.heatmap = HEATMAPS[0]
        self.left_out = False
        self.setFixedHeight(self.fontMetrics().height() + 16)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        heatmap = self.heatmap
        swatches = list(zip(heatmap.labels, heatmap.stops.values(), strict=True)) if heatmap.discrete else []
        slots = (len(swatches) or 4) + self.left_out
        swatches += [("Left out", LEFT_OUT)] * self.left_out
        width = self.width() / slots
        with QPainter(self) as painter:
            painter.setPen(self.colours.text)
            for slot, (name, colour) in enumerate(swatches, slots - len(swatches)):
                self._paint_swatch(painter, QRectF(slot * width + 2, 0, width - 4, 12), name, colour)
            if not heatmap.discrete:
                self._paint_ramp(painter, QRectF(2, 0, 4 * width - 12 * self.left_out - 4, 12))

    def _paint_swatch(self, painter: QPainter, box: QRectF, name: str, colour: Colour) -> None:
        painter.fillRect(box, EOSIN)
        painter.fillRect(box, QColor(*colour))
        painter.drawText(self._under(box), Qt.AlignmentFlag.AlignHCenter, name)

    def _paint_ramp(self, painter: QPainter, box: QRectF) -> None:
        ramp = QLinearGradient(box.topLeft(), box.topRight())
        for value, colour in self.heatmap.stops.items():
            ramp.setColorAt(value / max(self.heatmap.stops), QColor(*colour))
        painter.fillRect(box, EOSIN)
        painter.fillRect(box, ramp)
        for name, centre in zip(self.heatmap.labels, np.linspace(0, 1, len(self.heatmap.labels)), strict=True):
            width = self.fontMetrics().horizontalAdvance(name) + 2
            left = np.clip(box.left() + centre * box.width() - width / 2, box.left(), box.right() - width)
            painter.drawText(self._under(QRectF(left, 0, width, 12)), Qt.AlignmentFlag.AlignHCenter, name)

    def _under(self, box: QRectF) -> QRectF:
        return QRectF(box.left(), box.bottom() + 2, box.width(), self.fontMetrics().height())


class HeatmapControls(QWidget):
    def __init__(self, session: Session, viewer: napari.Viewer, colours: Palette) -> None:
        super().__init__()
        self._session, self._viewer = session, viewer
        self._overlays = Overlays(viewer)
        self._drawn: tuple[object, ...] = ()
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._draw)
        self.shown = CheckBox(
            value=True, text=f"Heatmap ({TOGGLE_KEY})", tooltip=f"Press {TOGGLE_KEY} to show or hide it"
        )
        self.kind = ComboBox(choices=[heatmap.title for heatmap in HEATMAPS])
        self.opacity = Slider(value=50, min=0, max=100, readout=False)
        self.legend = Legend(colours)
        self.readout = label("muted", HINT)
        self.kind.changed.connect(self._draw)
        for control in (self.shown, self.opacity):
            control.changed.connect(self._restyle)
        choice = row(self.shown.native, self.kind.native, stretch=1)
        stack(
            self, choice, self.legend, row(QLabel("Opacity"), self.opacity.native, stretch=1), self.readout, spacing=3
        )
        session.slide_changed.connect(self._start_afresh)
        session.result_changed.connect(self._draw)
        session.drawings_changed.connect(self._draw)
        session.progressed.connect(self._draw_soon)

    @property
    def heatmap(self) -> Heatmap:
        return next(heatmap for heatmap in HEATMAPS if heatmap.title == self.kind.value)

    def toggle(self) -> None:
        self.shown.value = not self.shown.value

    def _draw_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start(REDRAW_MS if self.isVisibleTo(self.parentWidget()) else 0)

    def read_cursor(self) -> None:
        y, x = self._viewer.cursor.position[-2:]
        tile, area = self._overlays.tile_at(x, y), self._overlays.area_at(x, y)
        values = tile_line(tile) + " · perhaps folded" * (area == Area.FOLD) if tile else HINT
        self.readout.setText(f"Left out: {LEFT_OUT_NAMES[area]}.\n" if area in LEFT_OUT_NAMES else values)

    def remove_layers(self) -> None:
        self._overlays.clear()
        self._drawn = ()

    def _start_afresh(self) -> None:
        """New layers lie above every slide."""
        self.remove_layers()
        self._draw()

    def _draw(self) -> None:
        state = None if self._session.hidden else self._session.state
        tiles = state.tiles if state else None
        mask = state.mapped.mask if state and state.mapped and not state.running else None
        corrections = list(state.review.regions.values()) if state else []
        self.setVisible(tiles is not None)
        self._offer(tiles)
        drawn = self.heatmap, corrections
        if self._drawn[1:] != drawn or self._drawn[0] is not tiles:
            self._drawn = tiles, *drawn
            self._overlays.show(tiles, self.heatmap, mask, corrections)
            self.readout.setText(HINT)
        self.legend.heatmap, self.legend.left_out = self.heatmap, self._overlays.left_out.layer is not None
        self.legend.update()
        self._restyle()

    def _offer(self, tiles: TileScores | None) -> None:
        """Only the heatmaps that these tiles can give."""
        titles = tuple(heatmap.title for heatmap in heatmaps_for(tiles)) if tiles else self.kind.choices
        if titles != self.kind.choices:
            with self.kind.changed.blocked():
                self.kind.choices = titles

    def _restyle(self) -> None:
        self._overlays.style(self.shown.value, self.opacity.value / 100)
