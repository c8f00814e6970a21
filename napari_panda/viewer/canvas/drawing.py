"""Qt's forms of shapes and pictures."""

import numpy as np
import shapely
from PIL.Image import Image
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPixmap, QPolygonF

from napari_panda.slides.source import Rgb


def pixmap_of(picture: Rgb | Image) -> QPixmap:
    pixels = np.ascontiguousarray(picture)
    height, width, _ = pixels.shape
    return QPixmap.fromImage(QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy())


def path_of(shape: shapely.Geometry) -> QPainterPath:
    path = QPainterPath()
    for line in shapely.get_parts(shape.boundary if shape.area else shape):
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in line.coords]))
    return path


def stroke(painter: QPainter, path: QPainterPath, colour: QColor, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> None:
    """With an edge of the opposite lightness, so that it shows on tissue and on glass."""
    painter.strokePath(path, QPen(QColor(255, 255, 255, 200) if colour.lightness() < 70 else QColor(0, 0, 0, 170), 3.6))
    painter.strokePath(path, QPen(colour, 2, style))


def tag(painter: QPainter, at: QPointF, text: str) -> None:
    box = QRectF(painter.fontMetrics().boundingRect(text)).adjusted(-5, -1, 5, 1)
    box.moveCenter(at)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(20, 22, 28, 205))
    painter.drawRoundedRect(box, 3, 3)
    painter.setPen(QColor("white"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
