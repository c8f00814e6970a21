import gc
import weakref

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QLabel, QMessageBox, QOpenGLWidget

import napari_panda as panda
from napari_panda.export import wording
from napari_panda.export.heatmaps import HEATMAPS
from napari_panda.models.zoo.catalogue import default_model, remove_model
from napari_panda.slides.readers.chunks import ChunkedSource
from napari_panda.viewer.reader import get_reader
from tests.helpers import BAG, PINK, always, glass, strips, write_model


def test_a_real_slide_from_file_to_heatmap_and_distribution(viewer, panel, drop, grade, real_slide, bundled, copied):
    layer = drop(copied(real_slide))
    assert layer.multiscale and viewer.canvas.overlays.scale_bar.visible
    assert {str(unit) for unit in layer.units} == {"micrometer"}
    result = grade()
    assert result.distribution == pytest.approx(
        panda.grade(panda.open_slide(real_slide), bundled).distribution, abs=1e-4
    )
    assert panel.result_view.headline.text() == f"ISUP grade {result.isup} · Gleason {result.gleason}"
    assert panel.result_view.chart.accessibleDescription().count("\n") == 5
    assert "trained on this slide" in panel.result_view.notes.text()
    assert viewer.layers["Heatmap"].units == layer.units
    assert viewer.layers["Heatmap"].data[..., 3].any()
    assert wording.RESEARCH_USE in [label.text() for label in panel.findChildren(QLabel) if label.isVisible()]


def test_the_sample_is_named_synthetic_and_its_heatmaps_can_be_read(viewer, panel, grade, wait, click, press):
    viewer.open_sample("napari-panda", "synthetic_biopsy")
    wait(lambda: panel.session.slides.current)
    assert "Synthetic" in panel.slide_bar.chooser.currentText()
    tiles, controls = grade().tiles, panel.heatmap_controls

    images = set()
    for heatmap in HEATMAPS:
        controls.kind.value = heatmap.title
        images.add(viewer.layers["Heatmap"].data.tobytes())
    assert len(images) == len(HEATMAPS)

    viewer.cursor.position = tiles.grid.centres(tiles.cells)[40][::-1]
    assert controls.readout.text() == wording.tile_line(tiles[40:41])
    controls.opacity.value = 80
    assert viewer.layers["Heatmap"].opacity == 0.8
    press(Qt.Key.Key_H)
    assert not viewer.layers["Heatmap"].visible

    bars = panel.result_view.chart.grab().toImage()
    click(panel.result_view.curve_button)
    assert panel.result_view.chart.grab().toImage() != bars
    click(panel.result_view.curve_button)


@pytest.mark.parametrize("zoom", [0.1, 0.5, 2.2])
def test_the_heatmap_lies_on_its_tissue_at_every_zoom(viewer, panel, drop, grade, slide_file, always_five, qtbot, zoom):
    image = glass(2048, 4096)
    image[1280:1792, 3328:3840] = PINK
    panel.settings.choose(always_five)
    drop(slide_file(image, mpp=0.5))
    grade()
    controls = panel.heatmap_controls
    controls.kind.value, controls.opacity.value = "Expected grade", 100
    viewer.scene.camera.update({"center": (0, 768, 1792), "zoom": zoom})
    edges = []
    for shown, colour in ((False, PINK), (True, (0, 20, 90))):
        controls.shown.value = shown
        qtbot.wait(50)
        screen = viewer.screenshot(flash=False)[..., :3].astype(int)
        rows, columns = np.nonzero(abs(screen - colour).max(axis=-1) < 25)
        edges.append([rows.min(), rows.max(), columns.min(), columns.max()])
    assert edges[1] == pytest.approx(edges[0], abs=1)


def test_the_heatmap_fills_in_and_cancel_leaves_nothing(
    viewer, panel, drop, click, wait, grade, slide_file, biopsy_path
):
    drop(slide_file(np.full((4096, 4096, 3), PINK, np.uint8), mpp=2))
    click(panel.grade_control.button)
    wait(lambda: "Heatmap" in viewer.layers)
    assert 0 < panel.grade_control.activity.bar.value() < 100
    click(panel.grade_control.activity.cancel_button)
    assert "Heatmap" not in viewer.layers
    cancelled = panel.session.slides.current
    drop(biopsy_path)
    assert grade() and cancelled.review.result is None


def test_a_result_stays_with_its_slide_when_the_user_switches(
    viewer, panel, drop, click, wait, biopsy_path, slide_file
):
    first = drop(biopsy_path)
    click(panel.grade_control.button)
    graded = panel.session.slides.current
    drop(slide_file(glass()))
    wait(lambda: graded.review.result)
    assert not first.visible and "Heatmap" not in viewer.layers and not panel.result_view.headline.isVisible()
    panel.slide_bar.chooser.activated.emit(0)
    assert first.visible and viewer.layers[-1].name == "Heatmap" and panel.result_view.headline.isVisible()


def test_closing_a_slide_drops_its_run(viewer, panel, drop, click, grade, biopsy_path, slide_file):
    drop(biopsy_path)
    click(panel.grade_control.button)
    click(panel.slide_bar.close_button)
    assert not panel.grade_control.button.isEnabled()
    drop(slide_file(glass()))
    assert grade() is None
    assert "No H&E-stained tissue" in panel.messages.problem.text() and len(viewer.layers) == 1


def test_an_unknown_spacing_is_asked_for_and_then_used(viewer, panel, drop, grade, biopsy, slide_file, qtbot):
    layer = drop(slide_file(biopsy.image, mpp=None))
    field = panel.slide_bar.spacing.native
    assert field.isVisible() and not viewer.canvas.overlays.scale_bar.visible
    assert grade() is None and "Give its µm per pixel" in panel.messages.problem.text()
    qtbot.keyClicks(field, "x")
    assert grade() is None and "not a number" in panel.messages.problem.text()
    field.setText("0,8")
    assert grade().provenance.mpp == 0.8
    assert list(layer.scale) == [0.8, 0.8] and viewer.canvas.overlays.scale_bar.visible


def test_ink_that_was_left_out_is_shown(viewer, panel, drop, grade, slide_file):
    image = glass()
    image[100:400, 50:350], image[100:400, 450:750] = PINK, (30, 140, 110)
    drop(slide_file(image))
    grade()
    assert [viewer.layers["Left out"].get_value((250, x), world=True)[3] for x in (200, 600)] == [0, 255]


def test_a_crash_of_the_grading_process_costs_one_grade(panel, drop, click, wait, grade, biopsy_path):
    drop(biopsy_path)
    (worker,) = [child for child in psutil.Process().children() if "napari_panda.workers.worker" in child.cmdline()]
    worker.suspend()
    click(panel.grade_control.button)
    worker.kill()
    wait(panel.messages.problem.isVisible)
    assert "stopped unexpectedly" in panel.messages.problem.text()
    assert grade() and not panel.messages.problem.isVisible()


def test_a_file_that_cannot_be_opened_is_named_in_the_panel(panel, tmp_path, biopsy_path):
    (tmp_path / "<b>.svs").write_text("nothing")
    panel.open_paths([tmp_path / "<b>.svs", biopsy_path])
    assert panel.messages.problem.text().startswith("<b>.svs cannot be opened") and panel.session.slides.current


def test_the_reader_leaves_other_tiffs_to_other_readers(tmp_path, biopsy_path):
    tifffile.imwrite(tmp_path / "cells.tiff", np.zeros((64, 64), np.uint16))
    assert get_reader(str(tmp_path / "cells.tiff")) is None
    assert get_reader(str(biopsy_path))


def test_showing_the_largest_real_slide_reads_almost_none_of_it(drop, shared_data, monkeypatch, qtbot):
    pixels, read = [], ChunkedSource.read
    monkeypatch.setattr(ChunkedSource, "read", lambda *box: pixels.append(box[-1] * box[-2]) or read(*box))
    drop(shared_data / "panda-mini/train_images/0a3bf331f951938b678a1736ea8d8399.tiff")
    qtbot.wait(200)
    assert 0 < sum(pixels) < 0.02 * 39840 * 22144


def test_an_added_model_is_chosen_remembered_and_shows_its_card(
    panel, click, wait, drop, grade, biopsy_path, tmp_path, tab
):
    settings = panel.settings
    tab("Setup")
    settings.adder.add(str(tmp_path))
    wait(panel.messages.problem.isVisible)
    assert "not a model" in panel.messages.problem.text()
    settings.adder.add(str(write_model(tmp_path / "my <b> run", BAG, change=always(2))))
    wait(lambda: settings.model.value == "my-b-run")
    assert default_model() == "my-b-run"
    drop(biopsy_path)
    assert grade().isup == 2 and "Not validated" in panel.result_view.notes.text()
    click(settings.card_button)
    assert "my <b> run" in settings.card.toPlainText()
    settings.card.window().close()
    remove_model("my-b-run")


def test_the_winners_terms_come_before_any_download(panel, monkeypatch):
    shown = []
    monkeypatch.setattr(QMessageBox, "question", lambda *texts: shown.append(texts[2]))
    monkeypatch.setattr(panel.settings.adder.jobs, "start", lambda *_: pytest.fail("it was declined"))
    panel.settings.adder.winner_button.click()
    assert "CC BY-NC 4.0" in shown[0]


@pytest.mark.parametrize("units", ["µm", "pixel"])
def test_an_rgb_layer_from_a_script_is_graded(viewer, panel, click, wait, grade, biopsy, bundled, slide_file, units):
    external = viewer.add_image(biopsy.image / 255, scale=(1, 1), translate=(900, 900), units=(units, units))
    wait(panel.grade_control.button.isEnabled)
    click(panel.grade_control.button)
    wait(lambda: panel.session.state and not panel.session.state.running)
    if units == "pixel":
        assert "Give its µm per pixel" in panel.messages.problem.text()
        panel.slide_bar.spacing.value = "1"
        grade()
    expected = panda.grade(panda.open_slide(slide_file(biopsy.image)), bundled)
    assert panel.session.review.result.distribution == pytest.approx(expected.distribution, abs=0.05)
    assert not external.visible and panel.grade_control.button.text() == "Grade"


@pytest.mark.parametrize("edited", [False, True])
def test_another_readers_layer_is_graded_from_its_file_unless_it_was_edited(
    viewer, panel, click, wait, tmp_path, edited
):
    Image.fromarray(strips((100, 100, 700, 400), size=(512, 768))).save(tmp_path / "a.png")
    (layer,) = viewer.open(tmp_path / "a.png")
    if edited:
        layer.data = layer.data // 2 + 100
    wait(panel.grade_control.button.isEnabled)
    click(panel.grade_control.button)
    wait(lambda: panel.session.state)
    assert (panel.session.state.slide.path == tmp_path / "a.png") != edited
    assert np.array_equal(np.asarray(panel.session.state.slide.pyramid[0]), layer.data)


def test_a_closed_slide_leaves_nothing_behind(viewer, panel, drop, grade, click, wait, biopsy_path):
    layer = drop(biopsy_path)
    kept = [weakref.ref(part) for part in (layer, panel.session.state.slide, grade(), viewer.layers["Heatmap"])]
    del layer
    click(panel.slide_bar.close_button)
    viewer.add_image(glass())  # napari holds on to the last active layer
    wait(lambda: gc.collect() is None or not any(reference() is not None for reference in kept))
    assert str(biopsy_path) not in [file.path for file in psutil.Process().open_files()]


def test_layers_are_freed_in_the_canvass_own_context(viewer, panel, slide_file, qtbot):
    canvas, contexts = panel.window().findChild(QOpenGLWidget), []

    def note():
        contexts.append(QOpenGLContext.currentContext())

    viewer.layers.events.removed.connect(note)
    for width in (700, 3000, 900):
        canvas.doneCurrent()
        panel.session.slides.go_to(slide_file(glass(512, width), name=f"{width}.tiff"))
        qtbot.wait(50)
    viewer.layers.events.removed.disconnect(note)
    assert contexts == [canvas.context()] * 2
    assert not viewer.help
