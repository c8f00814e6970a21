"""A clear widget over napari's canvas, which shows the pathologist's drawings and takes new ones.

Lines keep their width at every zoom, and there are no layers or modes for the user to manage.
"""

from dataclasses import dataclass

import shapely
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QTransform
from qtpy.QtWidgets import QWidget

from napari_panda.export import wording
from napari_panda.export.heatmaps import FINDING_COLOURS
from napari_panda.review.entries import Roi, Ruler
from napari_panda.viewer.canvas.drawing import path_of, stroke, tag
from napari_panda.viewer.canvas.tools import STRAIGHT_TOOLS, TOOLS, apply_tool
from napari_panda.viewer.state.session import Session

WHITE = QColor("white")
SMALLEST_TAGGED_PX = 45


@dataclass(frozen=True)
class Mark:
    path: QPainterPath
    colour: QColor
    text: str
    anchor: QPointF
    filled: bool = False
    dashed: bool = False


class AnnotationOverlay(QWidget):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session = session
        self._marks: list[Mark] = []
        self._stroke: list[tuple[float, float]] = []
        self._grip = 0.0, 0.0
        self.outline_cores = False
        self.setStyleSheet("background: transparent")
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setGeometry(canvas.rect())
        canvas.installEventFilter(self)
        session.on(
            self.refresh, session.result_changed, session.drawings_changed, session.cores_changed, session.tool_changed
        )
        self.refresh()
        self.show()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
        return False

    @property
    def transform(self) -> QTransform | None:
        return self._session.camera.to_screen(self.width(), self.height())

    def refresh(self) -> None:
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, self._session.tool is None)
        self._marks = self._core_marks() + self._drawn_marks()
        self.update()

    def _drawn_marks(self) -> list[Mark]:
        if not (review := self._session.review):
            return []
        marks = [
            _mark(outline, QColor(*FINDING_COLOURS[finding]), TOOLS[finding][0], filled=finding != "perineural")
            for finding, outline in review.regions.values()
        ]
        for outline in review.shapes(Roi).values():
            graded = None if self._session.hidden else review.region_outcome(outline)
            marks.append(_mark(outline, WHITE, wording.region_grade(graded) if graded else "Region", dashed=True))
        return marks + [_mark(line, WHITE, self._length(line)) for line in review.shapes(Ruler).values()]

    def _core_marks(self) -> list[Mark]:
        cores = self._session.revealed.cores if self._session.revealed and self.outline_cores else []
        return [
            _mark(shapely.multilinestrings(core.axes), WHITE, f"{number} {core.site}".strip(), dashed=core.excluded)
            for number, core in enumerate(cores, 1)
        ]

    def _length(self, line: shapely.Geometry) -> str:
        known = self._session.state and self._session.state.slide.mpp
        return f"{line.length / 1000:.2f} mm" if known else f"{line.length:.0f} px"

    def paintEvent(self, event: QPaintEvent | None) -> None:
        marks, tool = list(self._marks), self._session.tool
        if len(self._stroke) > 1 and tool:
            line, colour = shapely.LineString(self._stroke), QColor(*FINDING_COLOURS.get(tool, (255, 255, 255)))
            marks.append(_mark(line, colour, self._length(line) if tool == "ruler" else ""))
        if not marks or (transform := self.transform) is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for mark in marks:
                _paint(painter, mark, transform)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.transform is not None:
            self._grip = self._world(event)
            self._stroke = [self._grip] if event.button() == Qt.MouseButton.LeftButton else []

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        """The left button draws, and any other moves the slide."""
        if event and self._stroke:
            kept = self._stroke[:1] if self._session.tool in STRAIGHT_TOOLS else self._stroke
            self._stroke = [*kept, self._world(event)]
            self.update()
        elif event and self.transform is not None:
            x, y = self._world(event)
            self._session.camera.shift(self._grip[0] - x, self._grip[1] - y)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        points, self._stroke = self._stroke, []
        if points and (transform := self.transform) is not None:
            apply_tool(self._session, points, pixel_um=1 / abs(transform.m11()))
        self.update()

    def _world(self, event: QMouseEvent) -> tuple[float, float]:
        assert self.transform is not None
        point = self.transform.inverted()[0].map(QPointF(event.pos()))
        return point.x(), point.y()


def _mark(shape: shapely.Geometry, colour: QColor, text: str, filled: bool = False, dashed: bool = False) -> Mark:
    if shape.area:  # on its top edge, where the tag hides no tissue that the region is about
        corners = shapely.get_coordinates(shape)
        anchor = corners[corners[:, 1].argmin()]
    else:
        anchor = shape.interpolate(0.5, normalized=True).coords[0]
    return Mark(path_of(shape), colour, text, QPointF(*anchor), filled, dashed)


def _paint(painter: QPainter, mark: Mark, transform: QTransform) -> None:
    path = transform.map(mark.path)
    box = path.boundingRect()
    if not box.adjusted(-2, -2, 2, 2).intersects(QRectF(painter.viewport())):
        return
    if mark.filled:
        fill = QColor(mark.colour)
        fill.setAlpha(40)
        painter.fillPath(path, fill)
    stroke(painter, path, mark.colour, Qt.PenStyle.DashLine if mark.dashed else Qt.PenStyle.SolidLine)
    if mark.text and (not mark.filled or max(box.width(), box.height()) > SMALLEST_TAGGED_PX):
        tag(painter, transform.map(mark.anchor), mark.text)
