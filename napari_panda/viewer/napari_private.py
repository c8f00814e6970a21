"""Every private name of napari's that the viewer uses. Check these first when a new napari breaks it."""

import napari
from napari._qt import qt_main_window
from qtpy.QtWidgets import QMainWindow


def main_window(viewer: napari.Viewer) -> QMainWindow:
    """napari has no public way to its window, or to the canvas in it."""
    return viewer.window._qt_window


def silence_pyqt5_notice() -> None:
    """That PyQt5 is deprecated is nothing a pathologist can act on."""
    qt_main_window.SHOW_QT_WARNING = False
