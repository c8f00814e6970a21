import napari
import psutil
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

import napari_panda as panda
from napari_panda.results.outcome import Outcome
from napari_panda.viewer.canvas.annotation_overlay import AnnotationOverlay
from tests.helpers import painted_result


def workers():
    return {child for child in psutil.Process().children() if "napari_panda.workers.worker" in child.cmdline()}


def finish_deleting():
    for _ in range(3):  # one deletion leads to others
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def test_the_panel_joins_a_napari_that_started_first_and_leaves_nothing_behind(biopsy_path, qtbot):
    review = panda.open_review(biopsy_path)
    review.add_outcome(Outcome.of(painted_result(review.slide, lambda x, y: 3 + 0 * x)))
    others, viewer = workers(), napari.Viewer()
    viewer.open(biopsy_path, plugin="napari-panda")
    dock, panel = viewer.window.add_plugin_dock_widget("napari-panda", "Prostate grading")
    window = panel.window()
    assert "Heatmap" in viewer.layers and workers() > others
    viewer.window.remove_dock_widget(dock)
    assert workers() == others and len(viewer.layers) == 1
    finish_deleting()
    assert not window.findChildren(AnnotationOverlay)
    viewer.layers.clear()
    qtbot.wait(20)

    viewer.window.add_plugin_dock_widget("napari-panda", "Prostate grading")
    viewer.close()
    finish_deleting()
    assert workers() == others
