"""Slides and folders dropped on the window go straight to the panel, past napari's choice of readers."""

from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QWidget

from napari_panda.slides.finding import find_slides
from napari_panda.slides.readers.formats import is_whole_slide


class Drops(QObject):
    dropped = Signal(list)  # of paths

    def __init__(self, window: QWidget, parent: QObject) -> None:
        super().__init__(parent)
        for widget in (window, *window.findChildren(QWidget)):
            if widget.acceptDrops():
                widget.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QDropEvent) or event.type() != QEvent.Type.Drop or not (content := event.mimeData()):
            return False
        paths = [Path(url.toLocalFile()) for url in content.urls() if url.isLocalFile()]
        if not paths or not all(any(map(is_whole_slide, find_slides([path]))) for path in paths):
            return False
        event.accept()
        self.dropped.emit(paths)
        return True
