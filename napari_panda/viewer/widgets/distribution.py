"""The chart of the six grades, and of the LDL curve beneath them."""

import html

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_panda.export.wording import GRADE_LABELS, SCORE_LABELS, percent
from napari_panda.grading.result import GradePrediction
from napari_panda.viewer.style import Palette

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class DistributionChart(QWidget):
    def __init__(self, colours: Palette, marks_grade: bool = True) -> None:
        super().__init__()
        self._marks_grade = marks_grade
        self.colours = colours
        self.answer: GradePrediction | None = None
        self.as_curve = False
        self.setFixedHeight(len(GRADE_LABELS) * max(21, self.fontMetrics().height() + 4))
        self.setAccessibleName("Probability of each ISUP grade")

    def show_answer(self, answer: GradePrediction | None, as_curve: bool) -> None:
        self.answer, self.as_curve = answer, as_curve
        lines = []
        if answer:
            ranges = zip(np.min(answer.members, axis=0), np.max(answer.members, axis=0), strict=True)
            lines = [
                f"{name}: {percent(value)} (members {percent(low)} to {percent(high)})"
                for name, value, (low, high) in zip(GRADE_LABELS, answer.distribution, ranges, strict=True)
            ]
        self.setAccessibleDescription("\n".join(lines))
        self.setToolTip(html.escape("\n".join(lines)).replace("\n", "<br>"))
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.as_curve and self.answer and self.answer.curve:
                self._paint_curve(painter, np.array(self.answer.curve))
            else:
                for grade in range(len(GRADE_LABELS)):
                    self._paint_bar(painter, grade)

    def _paint_bar(self, painter: QPainter, grade: int) -> None:
        colours, answer = self.colours, self.answer
        marked = answer if self._marks_grade and answer and answer.call != "indeterminate" else None
        chosen = marked is not None and grade == marked.isup
        height, digit = self.height() / len(GRADE_LABELS), self.fontMetrics().horizontalAdvance("0")
        line = QRectF(0, grade * height, self.width(), height)
        track = line.adjusted(12 * digit, 4, -6.5 * digit, -4)
        font = self.font()
        painter.setFont(font)
        painter.setPen(colours.muted)
        painter.drawText(line.adjusted(7 * digit, 0, 0, 0), LEFT, SCORE_LABELS[grade])
        font.setBold(chosen)
        painter.setFont(font)
        painter.setPen(colours.text if answer else colours.muted)
        painter.drawText(line, LEFT, GRADE_LABELS[grade])
        painter.fillRect(track, colours.track)
        if answer is None:
            return
        painter.drawText(line, RIGHT, percent(answer.distribution[grade]))
        bar = QRectF(track.left(), track.top(), track.width() * answer.distribution[grade], track.height())
        painter.fillRect(bar, colours.accent if chosen or (marked and grade == marked.close_call) else colours.bar)
        values = [track.left() + track.width() * member[grade] for member in answer.members]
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
