import json
import os
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shapely
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QLabel

import napari_panda as panda
from napari_panda.results.outcome import Outcome
from napari_panda.review.entries import Ruler
from napari_panda.review.review_store import BESIDE
from napari_panda.synthetic import write_cohort
from tests.helpers import PINK, painted_result, strips


def around(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


@pytest.fixture
def graded(slide_file, drop, panel):
    """Two cores, 7.7 mm long, with a stored result: pattern 3 on the right of the upper one."""
    path = slide_file(strips((64, 64, 3904, 384), (64, 640, 3904, 960)), mpp=2)
    review = panda.open_review(path)
    result = painted_result(
        review.slide, lambda x, y: 3 * ((x > 5120) & (y < 1000)), version=panel.session.model_version
    )
    review.add_outcome(Outcome.of(result))
    drop(path)
    return panel.session.review


@pytest.fixture
def export(panel, monkeypatch, tmp_path):
    def save(entry, name):
        for dialog in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(tmp_path / name), ""))
        panel.export_button.entries[entry].trigger()
        return tmp_path / name

    return save


def test_a_stored_result_shows_without_grading(graded, panel, viewer):
    assert panel.result_view.headline.text() == "ISUP grade 1 · Gleason 3+3" and "Heatmap" in viewer.layers


def test_a_drawn_region_changes_the_map_score_at_once_and_can_be_undone(graded, panel, tab, click, drag, press):
    marks = panel.marks_view
    tab("Mark")
    click(marks.buttons["4"])
    drag(*around(1000, 1200, 2000, 2000))
    assert marks.measured.text().startswith("Map score: 3+4 (ISUP 2)\nCancer in 2 of 2 cores (provisional)")
    assert panel.result_view.headline.text().endswith("3+3")
    assert panda.open_review(graded.slide.path).measurement.score == "3+4"
    click(marks.buttons["erase"])
    drag((1500, 1500))
    assert not graded.regions
    press(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert graded.regions
    press(Qt.Key.Key_Escape)
    assert panel.annotations.testAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)


def test_drawings_lie_where_napari_shows_the_tissue(graded, panel, viewer, qtbot):
    panel.heatmap_controls.shown.value = False
    panel.session.camera.fit(7000, 500, 8000, 1100)
    qtbot.wait(50)
    rows, columns = np.nonzero(abs(viewer.screenshot(flash=False)[..., :3].astype(int) - PINK).max(axis=-1) < 20)
    corner = panel.annotations.transform.map(QPointF(3904 * 2, 384 * 2))
    assert (columns.max(), rows[rows < corner.y() + 50].max()) == pytest.approx((corner.x(), corner.y()), abs=3)


def test_cores_are_named_joined_split_and_confirmed(graded, panel, viewer, tab, click, drag, wait):
    view = panel.cores_view
    tab("Cores")
    view.table.item(1, 0).setText("Left apex")
    view.table.cellClicked.emit(1, 1)
    assert viewer.scene.camera.center[-2] == pytest.approx(1600, abs=30)
    view.table.selectAll()
    click(view.levels_button)
    assert "1 of 1 cores (provisional)" in view.total.text()
    click(view.levels_button)
    click(view.merge_button)
    assert [view.table.item(0, column).text() for column in (0, 1)] == ["Left apex", "15.4"]
    click(view.split_button)
    drag((0, 1024), (7900, 1024))
    view.confirmed.value = True
    assert view.total.text().endswith("1 of 2 cores") and panda.open_review(graded.slide.path).cores_confirmed
    view.table.selectRow(0)
    click(view.exclude_button)
    assert "No tumour marked\nCancer in 0 of 1 cores (provisional)" in view.total.text()


def test_a_split_core_gets_a_grade_of_its_own(panel, drop, grade, biopsy_path, tab, click, drag, wait):
    drop(biopsy_path)
    grade()
    tab("Cores")
    click(panel.cores_view.split_button)
    drag((1300, 0), (1300, 1000))
    review = panel.session.review
    assert len(review.cores) == 2
    wait(lambda: all(map(review.core_answer, review.cores)))
    assert panel.cores_view.chart.isVisible()


def test_another_specimen_has_areas_but_no_grade_or_cores(graded, panel, tab):
    tab("Cores")
    panel.cores_view.specimen.value = "other"
    assert not panel.cores_view.table.isVisible() and "pattern 3 1.7" in panel.cores_view.total.text()
    assert panel.result_view.headline.text() == "Not a needle biopsy" and not panel.verdict_bar.sign_button.isEnabled()


def test_a_region_is_graded_alone(graded, panel, tab, click, drag, grade):
    slide_result = graded.result
    tab("Mark")
    click(panel.marks_view.buttons["roi"])
    drag(*around(1000, 0, 2000, 900))
    assert grade() is slide_result
    assert panel.session.state.tiles.area_mm2.sum() == pytest.approx(0.64, rel=0.1)
    assert "bundled" in panel.result_view.notes.text()
    click(panel.result_view.whole_slide_button)
    assert "painted" in panel.result_view.notes.text()


def test_keys_find_spots_magnify_and_measure(graded, panel, viewer, press, drag, tab):
    camera = viewer.scene.camera
    assert not panel.overview.isVisible()
    press(Qt.Key.Key_N)
    assert camera.center[-1] > 5120 and camera.zoom == 1 and panel.overview.isVisible()
    press(Qt.Key.Key_5)
    assert camera.zoom == 4
    press(Qt.Key.Key_0)
    press(Qt.Key.Key_R)
    drag((1000, 200), (4000, 200))
    assert next(iter(graded.shapes(Ruler).values())).length == pytest.approx(3000, abs=30)
    tab("Spots")
    assert panel.spots_view.gallery.count() == 12


def test_blind_mode_hides_all_that_is_predicted_until_the_verdict(panel, viewer, tab, click, request, export):
    panel.reviewer_settings.blind.value = True
    review = request.getfixturevalue("graded")
    for title in ("Result", "Cores", "Spots", "Mark"):
        tab(title)
        shown = " ".join(label.text() for label in panel.findChildren(QLabel) if label.isVisible())
        assert not any(word in shown for word in ("3+3", "ISUP", "Cancer", "cores"))
    assert (
        "Heatmap" not in viewer.layers and not panel.spots_view.spots and not panel.verdict_bar.sign_button.isEnabled()
    )
    assert "hidden" in panel.worklist.index(0).data()
    assert json.loads(export("geojson", "a.geojson").read_bytes())["features"] == []
    assert pd.read_csv(export("table", "a.csv")).isup_grade.isna().all()
    panel.verdict_bar.choice.setCurrentText("Atypical (ASAP)")
    click(panel.verdict_bar.sign_button)
    assert review.verdicts[0].blind and "Heatmap" in viewer.layers and "3+3" in panel.worklist.index(0).data()


def test_a_comment_stays_with_its_slide(graded, panel, drop, biopsy_path, qtbot):
    qtbot.keyClicks(panel.verdict_bar.comment, "see 1 and 2")
    drop(biopsy_path)
    assert panel.verdict_bar.comment.text() == ""
    assert panda.open_review(graded.slide.path).comment_of(panel.session.reviewer) == "see 1 and 2"


def test_reports_and_regions_go_out_and_come_back(graded, panel, tab, click, drag, export):
    tab("Mark")
    click(panel.marks_view.buttons["5"])
    drag(*around(1000, 1200, 2000, 2000))
    click(panel.verdict_bar.sign_button)
    for entry in ("slide", "case"):
        assert export(entry, f"{entry}.pdf").read_bytes().count(b"/Type /Page\n") == 1
        assert "Gleason 3+3 (ISUP 1)" in export(entry, f"{entry}.html").read_text(encoding="utf-8")
    content = graded.slide.path.read_bytes()
    export("slide", graded.slide.path.name)
    assert graded.slide.path.read_bytes() == content
    export("geojson", "a.geojson")
    click(panel.marks_view.undo_button)
    export("import", "a.geojson")
    assert graded.measurement.score == "3+5" and "Regions imported: 1." in panel.messages.notice.text()


def test_a_slide_that_cannot_be_opened_costs_the_case_report_only_its_row(graded, panel, export, tmp_path):
    (tmp_path / "cut.tiff").write_bytes(b"II*")
    panel.worklist.add([tmp_path / "cut.tiff"])
    page = export("case", "case.html").read_text(encoding="utf-8")
    assert "cut.tiff cannot be opened" in page and "0 of 2 slides signed" in page and "3+3" in page


def test_from_a_folder_through_review_to_a_retrained_model(
    panel, viewer, click, wait, press, tab, drag, command, tmp_path
):
    write_cohort(tmp_path, slides=4, seed=2, length_mm=1.2, width_mm=0.4, mpp=2.0, masks=False)
    folder, view = tmp_path / "train_images", panel.worklist_view
    (folder / "z-broken.svs").write_text("nothing")
    panel.open_paths([folder])
    click(view.grade_all_button)
    wait(lambda: view.grade_all_button.text() == "Grade all")
    assert "Heatmap" in viewer.layers and "Cannot be graded" in panel.worklist.index(4).data()

    tab("Mark")
    for score in ("Benign", "Gleason 3+3 (ISUP 1)", "Gleason 3+4 (ISUP 2)", "Gleason 4+3 (ISUP 3)"):
        if score != "Benign":
            click(panel.marks_view.buttons[score[8]])
            drag(*around(100, 50, 900, 700))
            press(Qt.Key.Key_Escape)
        panel.verdict_bar.choice.setCurrentText(score)
        click(panel.verdict_bar.sign_button)
        press(Qt.Key.Key_Space)
    assert "4 of 5 slides signed.\nHighest verdict: ISUP 3." in view.case.text()
    assert len(panel.session.slides.states) == 1

    view.order.value = "Highest risk first"
    risks = [panel.worklist.summary(path).answer.expected_grade for path in panel.worklist.paths[:4]]
    assert risks == sorted(risks, reverse=True)
    view.order.value = "By case"

    settings = ["encoder.name=test_efficientnet", "encoder.pretrained=false", "tiling.mpp=2", "tiling.tile_px=32"]
    options = ["--epochs=1", "--folds=1", *(f"--set={setting}" for setting in [*settings, "stages.head.draws=64"])]
    assert not command("fit", "--data", folder, "--out", tmp_path / "run", *options)
    data = panda.load_model(tmp_path / "run").spec.data.description
    assert "ISUP 0 to 5: 1, 1, 1, 1, 0, 0" in data and "Regions drawn on 3 slides" in data


def test_a_dropped_folder_fills_the_worklist_and_brings_its_cases(panel, slide_file, tmp_path, wait):
    for name in ("A10", "A2", "B1"):
        slide_file(strips((0, 0, 99, 99 + len(name)), size=(256, 256)), name=f"in/{name}.tiff")
    (tmp_path / "in" / "cases.csv").write_text("slide,case\nA10,2\nA2,2\nB1,1\n")
    content = QMimeData()
    content.setUrls([QUrl.fromLocalFile(str(tmp_path / "in"))])
    target = panel.annotations.parent()
    while not target.acceptDrops():
        target = target.parent()
    how = Qt.DropAction.CopyAction, content, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    for event in (QDragEnterEvent(QPoint(9, 9), *how), QDropEvent(QPointF(9, 9), *how)):
        QApplication.sendEvent(target, event)
    assert [path.stem for path in panel.worklist.paths] == ["B1", "A2", "A10"]
    wait(lambda: panel.worklist_view.case.text().startswith("Case 2\n0 of 2 slides signed."))


def test_the_worklist_shows_the_chosen_models_results_and_the_others_stay_available(
    panel, slide_file, tmp_path, click, wait, always_five
):
    paths = [slide_file(strips((64, 64, 900 + 64 * n, 300), size=(384, 1280)), name=f"in/{n}.tiff") for n in range(2)]
    panel.open_paths([tmp_path / "in"])
    button, chooser = panel.worklist_view.grade_all_button, panel.version_chooser

    def grade_all():
        click(button)
        wait(lambda: button.text() == "Grade all")
        return [panel.worklist.summary(path).outcome.model for path in paths]

    assert grade_all() == ["bundled"] * 2 and not chooser.isVisible()
    first = panel.result_view.headline.text()
    panel.settings.choose(always_five)
    wait(lambda: all("another model" in panel.worklist.index(row).data() for row in range(2)))
    assert "not from the model that is chosen" in panel.result_view.cautions.text()
    assert grade_all() == ["five"] * 2 and "ISUP grade 5" in panel.result_view.headline.text()
    chooser.activated.emit(1)
    assert "“bundled”" in chooser.currentText() and panel.result_view.headline.text() == first
    assert panel.worklist.summary(paths[0]).answer.isup == 5
    panel.settings.choose("bundled")
    wait(lambda: [getattr(panel.worklist.summary(path).outcome, "model", "") for path in paths] == ["bundled"] * 2)


def test_a_refusal_is_remembered_and_exported_as_one(panel, drop, grade, slide_file, click, export):
    path = slide_file(strips(size=(256, 256)))
    drop(path)
    assert grade() is None
    click(panel.slide_bar.close_button)
    drop(path)
    assert "No H&E-stained tissue" in panel.messages.problem.text()
    (row,) = pd.read_csv(export("table", "a.csv")).itertuples()
    assert (row.status, row.reason) == ("refused", "no_tissue")
    assert "No H&amp;E-stained tissue" in export("case", "case.html").read_text(encoding="utf-8")


def test_the_slide_can_be_seen_as_it_was_signed(graded, panel, tab, click, drag, grade):
    tab("Mark")
    click(panel.marks_view.buttons["4"])
    drag(*around(1000, 1200, 2000, 2000))
    click(panel.verdict_bar.sign_button)
    assert not panel.version_chooser.isVisible()
    click(panel.marks_view.undo_button)
    assert grade().provenance.model == "bundled"
    panel.version_chooser.activated.emit(1)
    assert "as signed by first" in panel.version_chooser.currentText() and "painted" in panel.result_view.notes.text()
    assert "Map score: 3+4" in panel.marks_view.measured.text() and not panel.verdict_bar.sign_button.isEnabled()
    drag(*around(3000, 1200, 4000, 2000))
    assert "cannot be changed" in panel.messages.problem.text() and not graded.regions
    panel.version_chooser.activated.emit(0)
    assert "bundled" in panel.result_view.notes.text()


def test_the_panel_says_that_colleagues_lack_a_verdict_and_keeps_trying(panel, drop, biopsy_path, click, wait):
    (blocker := biopsy_path.parent / BESIDE).touch()  # a file in the folder's place stops even an administrator
    drop(biopsy_path)
    panel.verdict_bar.choice.setCurrentText("Benign")
    click(panel.verdict_bar.sign_button)
    assert "saved only on this computer" in panel.messages.saving.text()
    click(panel.slide_bar.close_button)
    panel.saver.retry()
    wait(lambda: "synthetic-biopsy is saved only" in panel.messages.saving.text())
    blocker.unlink()
    wait(lambda: panel.saver.retry() or not panel.messages.saving.isVisible())
    assert b'"0+0"' in next(blocker.glob("*.review.json")).read_bytes()


def test_each_change_is_announced_by_its_own_signal(graded, panel):
    session, heard = panel.session, []
    names = ["slide_changed", "result_changed", "drawings_changed", "cores_changed", "verdicts_changed", "tool_changed"]
    slots = {name: partial(heard.append, name) for name in names}
    for name, slot in slots.items():
        getattr(session, name).connect(slot)
    session.edit(lambda review: review.add_region("4", shapely.box(200, 200, 400, 400), session.reviewer))
    session.edit(lambda review: review.set_cores(review.cores, confirmed=True))
    session.edit(lambda review: review.sign("3+4", session.reviewer))
    session.set_tool("ruler")
    session.set_tool(None)
    for name, slot in slots.items():
        getattr(session, name).disconnect(slot)
    assert heard == [*names[2:], "tool_changed"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_slide_with_a_latin_1_name_is_graded_signed_and_reported(panel, biopsy_path, grade, click, export):
    panel.open_paths([biopsy_path.rename(biopsy_path.with_name(os.fsdecode(b"M\xfcller.tiff")))])
    assert grade()
    click(panel.verdict_bar.sign_button)
    assert panel.session.review.verdicts and "ller" in export("case", "case.html").read_text(encoding="utf-8")
    assert pd.read_csv(export("table", "a.csv")).verdict.notna().all()
