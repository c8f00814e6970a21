"""The chart of the six grades, and of the LDL curve beneath them."""

import html

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_panda.export.wording import GRADE_LABELS, SCORE_LABELS, percent
from napari_panda.grading.result import Grading
from napari_panda.viewer.style import Palette

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class DistributionChart(QWidget):
    def __init__(self, colours: Palette) -> None:
        super().__init__()
        self.colours = colours
        self.result: Grading | None = None
        self.as_curve = False
        self.setFixedHeight(len(GRADE_LABELS) * max(21, self.fontMetrics().height() + 4))
        self.setAccessibleName("Probability of each ISUP grade")

    def show_result(self, result: Grading | None, as_curve: bool) -> None:
        self.result, self.as_curve = result, as_curve
        lines = []
        if result:
            ranges = zip(np.min(result.members, axis=0), np.max(result.members, axis=0), strict=True)
            lines = [
                f"{name}: {percent(value)} (members {percent(low)} to {percent(high)})"
                for name, value, (low, high) in zip(GRADE_LABELS, result.distribution, ranges, strict=True)
            ]
        self.setAccessibleDescription("\n".join(lines))
        self.setToolTip(html.escape("\n".join(lines)).replace("\n", "<br>"))
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.as_curve and self.result and self.result.curve:
                self._paint_curve(painter, np.array(self.result.curve))
            else:
                for grade in range(len(GRADE_LABELS)):
                    self._paint_bar(painter, grade)

    def _paint_bar(self, painter: QPainter, grade: int) -> None:
        colours, result = self.colours, self.result
        chosen = result is not None and grade == result.isup
        height, digit = self.height() / len(GRADE_LABELS), self.fontMetrics().horizontalAdvance("0")
        line = QRectF(0, grade * height, self.width(), height)
        track = line.adjusted(12 * digit, 4, -6.5 * digit, -4)
        font = self.font()
        painter.setFont(font)
        painter.setPen(colours.muted)
        painter.drawText(line.adjusted(7 * digit, 0, 0, 0), LEFT, SCORE_LABELS[grade])
        font.setBold(chosen)
        painter.setFont(font)
        painter.setPen(colours.text if result else colours.muted)
        painter.drawText(line, LEFT, GRADE_LABELS[grade])
        painter.fillRect(track, colours.track)
        if result is None:
            return
        painter.drawText(line, RIGHT, percent(result.distribution[grade]))
        bar = QRectF(track.left(), track.top(), track.width() * result.distribution[grade], track.height())
        painter.fillRect(bar, colours.accent if chosen or grade == result.close_call else colours.bar)
        values = [track.left() + track.width() * member[grade] for member in result.members]
        if max(values) - min(values) >= 2:
            middle = track.center().y()
            painter.setPen(QPen(colours.text, 1.2))
            painter.drawLine(QLineF(min(values), middle, max(values), middle))
            for end in (min(values), max(values)):
                painter.drawLine(QLineF(end, middle - 3, end, middle + 3))

    def _paint_curve(self, painter: QPainter, curve: np.ndarray) -> None:
        text = self.fontMetrics()
        plot = QRectF(self.rect()).adjusted(text.horizontalAdvance("Benign") / 2 + 2, 4, -8, -text.height() - 4)
        across = plot.left() + plot.width() * np.linspace(0, 1, len(curve))
        points = [
            QPointF(x, plot.bottom() - plot.height() * y) for x, y in zip(across, curve / curve.max(), strict=True)
        ]
        for grade, x in enumerate(np.linspace(plot.left(), plot.right(), len(GRADE_LABELS))):
            painter.setPen(self.colours.track)
            painter.drawLine(QLineF(x, plot.top(), x, plot.bottom()))
            painter.setPen(self.colours.muted)
            box = QRectF(x - 40, plot.bottom() + 2, 80, text.height())
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, str(grade or "Benign"))
        shade = QColor(self.colours.accent)
        shade.setAlpha(70)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(shade)
        painter.drawPolygon(QPolygonF([plot.bottomLeft(), *points, plot.bottomRight()]))
        painter.setPen(QPen(self.colours.accent, 2))
        painter.drawPolyline(QPolygonF(points))
