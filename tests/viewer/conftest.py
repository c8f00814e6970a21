import shutil
from importlib import import_module

import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication

from napari_panda import Reviewer
from napari_panda.models.zoo.catalogue import remove_model
from napari_panda.settings import user_folder
from napari_panda.viewer.window import open_window
from tests.helpers import BAG, always, write_model

PATIENCE_MS = 60_000
LEFT, NO_KEY = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


@pytest.fixture(scope="session")
def window(qapp):
    """One real window for all tests, since it and its grading process take seconds to start."""
    viewer, panel = open_window([])
    import_module("napari_panda.models.nn.encoders")  # as a script in napari's console does; it must not crash
    yield viewer, panel
    viewer.close()


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """The grading process outlives a test, so it and the tests share one data folder, which is emptied."""
    yield
    for name in ("reviews", "reviews-spare", "outbox", "seen"):
        shutil.rmtree(user_folder() / name, ignore_errors=True)


@pytest.fixture
def viewer(window, qtbot):
    viewer, panel = window
    yield viewer
    viewer.layers.clear()
    qtbot.waitUntil(lambda: not panel.session.slides.states)
    controls = panel.heatmap_controls
    controls.shown.value, controls.opacity.value, controls.kind.value = True, 50, controls.kind.choices[0]
    panel.settings.choose("bundled")
    panel.tabs.setCurrentIndex(0)
    panel.worklist.clear()
    panel.reviewer_settings.blind.value = False
    panel.session.set_reviewer(Reviewer("first"))


@pytest.fixture
def panel(window, viewer):
    return window[1]


@pytest.fixture
def copied(tmp_path):
    """Results are kept beside a slide, so each test grades a copy of its own."""
    return lambda path: type(tmp_path)(shutil.copy(path, tmp_path))


@pytest.fixture
def biopsy_path(biopsy_path, copied):
    return copied(biopsy_path)


@pytest.fixture
def click(qtbot):
    def press(button):
        assert button.isVisible() and button.isEnabled()
        qtbot.mouseClick(button, LEFT)

    return press


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)


@pytest.fixture
def press(panel, qtbot, wait):
    def key(*keys):
        panel.window().activateWindow()
        wait(panel.window().isActiveWindow)
        qtbot.keyClick(panel.window(), *keys)

    return key


@pytest.fixture
def tab(panel):
    return lambda title: panel.tabs.setCurrentIndex(next(i for i in range(9) if panel.tabs.tabText(i) == title))


@pytest.fixture
def drop(viewer, panel, wait):
    """Open a file through napari's reader, as dropping it on the window does."""

    def open_file(path):
        (layer,) = viewer.open(path, plugin="napari-panda")
        wait(lambda: panel.session.slides.layer is layer)
        return layer

    return open_file


@pytest.fixture
def drag(panel):
    """Drag the mouse through points of the slide, given in µm."""

    def through(*points):
        kinds = [
            QEvent.Type.MouseButtonPress,
            *[QEvent.Type.MouseMove] * (len(points) - 1),
            QEvent.Type.MouseButtonRelease,
        ]
        assert not panel.annotations.testAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        for kind, point in zip(kinds, [*points, points[-1]], strict=True):
            at = panel.annotations.transform.map(QPointF(*point))
            QApplication.sendEvent(panel.annotations, QMouseEvent(kind, at, LEFT, LEFT, NO_KEY))

    return through


@pytest.fixture
def grade(panel, click, wait):
    def run():
        click(panel.grade_control.button)
        wait(panel.grade_control.button.isVisible)
        return panel.session.review.result

    return run


@pytest.fixture(scope="module")
def always_five():
    yield write_model(user_folder() / "models" / "five", BAG, change=always(5)).name
    remove_model("five")
