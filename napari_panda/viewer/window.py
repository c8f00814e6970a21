"""napari with the panel docked, for people who came for the panel."""

import gc
import warnings
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication, QDockWidget

from napari_panda.viewer.napari_private import silence_pyqt5_notice
from napari_panda.viewer.panel import GradingPanel

NAPARI_DOCKS = ("layer controls", "layer list")  # the Window menu brings them back


def open_window(paths: list[Path]) -> tuple[napari.Viewer, GradingPanel]:
    viewer = napari.Viewer(title="napari-panda")
    _, panel = viewer.window.add_plugin_dock_widget("napari-panda", "Prostate grading")
    window = panel.window()
    for dock in window.findChildren(QDockWidget):
        if dock.objectName() in NAPARI_DOCKS:
            dock.hide()
    window.setGeometry(window.screen().availableGeometry())  # at once, unlike maximising, so the first view fits
    window.showMaximized()
    QApplication.processEvents()
    if paths:
        panel.open_paths(paths)
    return viewer, panel


def open_own_window(paths: list[Path]) -> tuple[napari.Viewer, GradingPanel]:
    """As the process's one task, so it may tune the whole process."""
    silence_pyqt5_notice()
    warnings.filterwarnings("ignore", "System theme detection requires a Qt6 backend")
    opened = open_window(paths)
    gc.freeze()  # or each full collection would walk all of napari, and stall the window for 0.2 s
    gc.enable()
    return opened


def run_viewer(paths: list[Path]) -> None:
    open_own_window(paths)
    napari.run()
