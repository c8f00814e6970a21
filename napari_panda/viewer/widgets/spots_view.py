"""A gallery of the most suspicious and the most uncertain spots."""

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QShowEvent
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from napari_panda.export.pictures import spot_picture
from napari_panda.export.wording import percent
from napari_panda.grading.spots import Spot, suspicious_spots, uncertain_spots
from napari_panda.grading.tile_scores import TileScores
from napari_panda.viewer.canvas.drawing import pixmap_of
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, stack

EACH = 6
THUMBNAIL = 88
MAGNIFICATION = 10
HINT = "N goes to the next spot, and Shift+N back. Keys 1 to 5 give 2×, 5×, 10×, 20× and 40×."


class SpotsView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._tiles: TileScores | None = None
        self.spots: list[Spot] = []
        self._position: int | None = None
        self._hint = label("muted")
        self.gallery = QListWidget()
        self.gallery.setViewMode(QListView.ViewMode.IconMode)
        self.gallery.setMovement(QListView.Movement.Static)
        self.gallery.setResizeMode(QListView.ResizeMode.Adjust)
        self.gallery.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.gallery.setGridSize(QSize(THUMBNAIL + 10, THUMBNAIL + self.fontMetrics().height() + 8))
        self.gallery.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.gallery.itemClicked.connect(lambda item: self._go_to(self.gallery.row(item)))
        stack(self, self._hint, self.gallery)
        session.on(self._refresh, session.result_changed)

    def step(self, by: int) -> None:
        if self.spots:
            self._go_to((min(by, 0) if self._position is None else self._position + by) % len(self.spots))

    def showEvent(self, event: QShowEvent | None) -> None:
        self._fill()

    def _go_to(self, position: int) -> None:
        self._position, spot = position, self.spots[position]
        self.gallery.setCurrentRow(position)
        self._session.camera.centre(spot.x, spot.y)
        self._session.camera.magnify(MAGNIFICATION)

    def _refresh(self) -> None:
        review = self._session.revealed
        tiles = review.result.tiles if review and review.result else None
        waiting = "Hidden until you have signed." if self._session.hidden else "Grade the slide to find its spots."
        self._hint.setText(HINT if tiles else waiting)
        if tiles is not self._tiles:
            self._tiles, self._position = tiles, None
            self._suspicious = suspicious_spots(tiles, EACH) if tiles else []
            self.spots = self._suspicious + (uncertain_spots(tiles, EACH) if tiles else [])
            self.gallery.clear()
            self._fill()

    def _fill(self) -> None:
        """Thumbnails are read only once the gallery is looked at."""
        if not self.isVisible() or self.gallery.count() or not (state := self._session.state):
            return
        for position, spot in enumerate(self.spots):
            text = f"{percent(spot.tile.cancer[0])} cancer" if position < len(self._suspicious) else "Uncertain"
            self.gallery.addItem(QListWidgetItem(QIcon(pixmap_of(spot_picture(state.slide, spot, THUMBNAIL))), text))
