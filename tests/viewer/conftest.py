import pytest
from qtpy.QtCore import Qt

from napari_panda.viewer.window import open_window

PATIENCE_MS = 120_000


@pytest.fixture(scope="session")
def window(qapp):
    """One real window for all tests, since it and its grading process take seconds to start."""
    viewer, panel = open_window([])
    yield viewer, panel
    viewer.close()


@pytest.fixture
def viewer(window, qtbot):
    viewer, panel = window
    yield viewer
    viewer.layers.clear()
    qtbot.waitUntil(lambda: not panel.slides.states)
    controls = panel.heatmap_controls
    controls.shown.value, controls.opacity.value, controls.kind.value = True, 50, controls.kind.choices[0]
    panel.settings.choose("bundled")


@pytest.fixture
def panel(window, viewer):
    return window[1]


@pytest.fixture
def click(qtbot):
    def press(button):
        assert button.isVisible() and button.isEnabled()
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    return press


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)


@pytest.fixture
def grade(panel, click, wait):
    def run():
        click(panel.grade_button)
        wait(panel.grade_button.isVisible)
        return panel.slides.current.result

    return run
