"""A small map of the slide in the canvas's corner, which shows where the view is."""

from contextlib import suppress

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from qtpy.QtWidgets import QWidget

from napari_panda.errors import SlideError
from napari_panda.slides.slide import Slide
from napari_panda.viewer.canvas.drawing import pixmap_of, tag
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import ACCENT

SIDE = 180
CAPTION = 22


class OverviewMap(QWidget):
    """It appears once the view no longer holds the whole slide."""

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._canvas = session, canvas
        self._slide: Slide | None = None
        self._picture = QPixmap()
        self.move(8, 8)
        self.setStyleSheet("background: transparent")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        session.slides.changed.connect(self.follow)
        self.hide()

    def follow(self) -> None:
        slide, view = self._session.state.slide if self._session.state else None, self._view()
        zoomed_in = bool(slide and view and not view.contains(_extent(slide)))
        if slide and zoomed_in and slide is not self._slide:
            self._slide, self._picture = slide, QPixmap()
            with suppress(SlideError):
                self._picture = pixmap_of(slide.thumbnail(SIDE))
            self.resize(max(self._picture.width(), 50), self._picture.height() + CAPTION)
        self.setVisible(zoomed_in and not self._picture.isNull())
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._slide is None or (view := self._view()) is None:
            return
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._picture)
            frame = QRectF(self._picture.rect()).adjusted(0, 0, -1, -1)
            painter.setPen(QColor("grey"))
            painter.drawRect(frame)
            painter.setPen(QPen(QColor(ACCENT), 2))
            painter.drawRect(self._to_map().mapRect(view).adjusted(-1, -1, 1, 1).intersected(frame))
            if self._slide.mpp:
                tag(painter, QPointF(24, self.height() - CAPTION / 2), f"{self._session.camera.magnification:.3g}×")

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event:
            point = self._to_map().inverted()[0].map(QPointF(event.pos()))
            self._session.camera.centre(point.x(), point.y())

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)

    def _view(self) -> QRectF | None:
        transform = self._session.camera.to_screen(self._canvas.width(), self._canvas.height())
        return None if transform is None else transform.inverted()[0].mapRect(QRectF(self._canvas.rect()))

    def _to_map(self) -> QTransform:
        assert self._slide
        extent = _extent(self._slide)
        scale = max(self._picture.width(), self._picture.height()) / max(extent.width(), extent.height())
        return QTransform().scale(scale, scale)


def _extent(slide: Slide) -> QRectF:
    return QRectF(0, 0, slide.width * (slide.mpp or 1), slide.height * (slide.mpp or 1))
