"""The table of cores, and editing them."""

from collections.abc import Callable
from dataclasses import replace

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtWidgets import QPushButton, QTableWidgetItem, QWidget

from napari_panda.export import wording
from napari_panda.grading.measurement import CoreMeasurement
from napari_panda.tissue.cores import Core, merge_cores
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import Palette, column, even_row, label, row, set_text, stack
from napari_panda.viewer.widgets.distribution import DistributionChart
from napari_panda.viewer.widgets.tables import read_only_item, table_of

SHOWN_ROWS = 4


class CoresView(QWidget):
    def __init__(self, session: Session, colours: Palette) -> None:
        super().__init__()
        self._session = session
        self._empty = label("muted")
        self.specimen = ComboBox(choices=[("Needle biopsy", "biopsy"), ("Other specimen", "other")])
        self.specimen.changed.connect(lambda kind: session.edit(lambda review: review.set_specimen(kind)))
        self.confirmed = CheckBox(text="Confirmed", tooltip="Core counts are provisional until you confirm them")
        self.confirmed.changed.connect(lambda on: session.edit(lambda review: review.set_cores(review.cores, on)))
        self.total = label()
        self.table = table_of("Site", "mm", "Map", "Tumour")
        self.table.setToolTip("Click a row to go to its core. Double-click a site to name it.")
        self.table.cellClicked.connect(self._fly_to)
        self.table.itemSelectionChanged.connect(self._describe)
        self.table.itemChanged.connect(self._rename)
        self.merge_button = _button("Merge", "Join the selected rows into one core", self._merge)
        self.levels_button = _button(
            "Levels", "The selected rows are levels of one core, which counts once", self._level
        )
        self.exclude_button = _button("Exclude", "Leave the selected cores out, or bring them back", self._exclude)
        self.split_button = _button("Split", "Drag a line across a core", lambda: session.set_tool("split"))
        self.details = label()
        self.chart = DistributionChart(colours, marks_grade=False)
        buttons = even_row(self.merge_button, self.split_button, self.levels_button, self.exclude_button)
        self._cores = column(self.table, buttons, self.details, self.chart)
        self._body = column(row(self.specimen.native, self.confirmed.native), self.total, self._cores)
        stack(self, self._empty, self._body).addStretch()
        session.on(self._refresh, session.result_changed, session.drawings_changed, session.cores_changed)

    @property
    def selected(self) -> list[int]:
        return sorted({item.row() for item in self.table.selectedItems()})

    def _refresh(self) -> None:
        review = self._session.revealed
        measured = review.measurement if review else None
        waiting = "Hidden until you have signed." if self._session.hidden else "Grade the slide to measure its cores."
        set_text(self._empty, "" if measured else waiting)
        self._body.setVisible(measured is not None)
        if not review or not measured:
            self.table.setRowCount(0)
            return
        with self.specimen.changed.blocked(), self.confirmed.changed.blocked():
            self.specimen.value, self.confirmed.value = review.specimen, review.cores_confirmed
        for part in (self._cores, self.confirmed.native):
            part.setVisible(bool(measured.cores))
        self.total.setText(wording.measurement_line(measured, review.cores_confirmed))
        self.table.blockSignals(True)
        self.table.setRowCount(len(measured.cores))
        for number, (core, sizes) in enumerate(zip(review.cores, measured.cores, strict=True)):
            tumour = (
                "excluded" if core.excluded else wording.extent(sizes.tumour_mm, sizes) if sizes.counts else "level"
            )
            texts = f"{sizes.length_mm:.1f}", sizes.score if sizes.isup else "–", tumour
            for position, item in enumerate([QTableWidgetItem(core.site), *map(read_only_item, texts)]):
                self.table.setItem(number, position, item)
        if measured.cores and not self.selected:
            self.table.selectRow(0)
        self.table.blockSignals(False)
        self.table.setFixedHeight(self.table.rowHeight(0) * (1 + min(len(measured.cores), SHOWN_ROWS)) + 10)
        self._describe()

    def _describe(self) -> None:
        review, selected = self._session.revealed, self.selected
        measured = review.measurement if review else None
        chosen = [review.cores[number] for number in selected if number < len(review.cores)] if review else []
        self.merge_button.setEnabled(len(chosen) > 1)
        self.levels_button.setEnabled(len(chosen) > 1 or any(core.level_group is not None for core in chosen))
        self.exclude_button.setEnabled(bool(chosen))
        self.exclude_button.setText("Include" if chosen and all(core.excluded for core in chosen) else "Exclude")
        answer, lines = None, []
        if review and measured and len(chosen) == 1:
            answer = review.core_answer(chosen[0])
            lines = _core_lines(measured.cores[selected[0]])
            lines += [f"This core alone: cancer {wording.percent(answer.cancer_probability)}"] if answer else []
        set_text(self.details, "\n".join(lines))
        self.chart.show_answer(answer, as_curve=False)
        self.chart.setVisible(answer is not None)

    def _fly_to(self, number: int) -> None:
        if review := self._session.revealed:
            self._session.camera.fit(*review.cores[number].outline.bounds)

    def _rename(self, item: QTableWidgetItem) -> None:
        number, site = item.row(), item.text().strip()
        self._session.edit(
            lambda review: review.set_cores(
                [replace(core, site=site) if index == number else core for index, core in enumerate(review.cores)],
                review.cores_confirmed,
            )
        )

    def _merge(self) -> None:
        self._replace_selected(lambda cores: [merge_cores(cores)])

    def _exclude(self) -> None:
        self._replace_selected(lambda cores: [replace(c, excluded=not all(c.excluded for c in cores)) for c in cores])

    def _level(self) -> None:
        """Group the selected cores, or part them if they are one group already."""
        groups = [core.level_group or 0 for core in self._session.review.cores] if self._session.review else []
        own = {groups[number] for number in self.selected}
        group = None if len(own) == 1 and own != {0} else max(groups) + 1
        self._replace_selected(lambda cores: [replace(core, level_group=group) for core in cores])

    def _replace_selected(self, change: Callable[[list[Core]], list[Core]]) -> None:
        if (review := self._session.review) and (selected := self.selected):
            changed = iter(change([review.cores[number] for number in selected]))
            cores = [next(changed, None) if number in selected else core for number, core in enumerate(review.cores)]
            self._session.edit(lambda review: review.set_cores([core for core in cores if core]))


def _button(text: str, tip: str, action: Callable[[], None]) -> QPushButton:
    button = QPushButton(text)
    button.setToolTip(tip)
    button.clicked.connect(lambda: action())
    return button


def _core_lines(sizes: CoreMeasurement) -> list[str]:
    lines = [f"Map score: {wording.short_score(sizes.score)}"]
    if sizes.tumour_mm:
        lines += [
            f"Tumour with gaps: {wording.extent(sizes.span_mm, sizes)}",
            f"Pattern {wording.pattern_shares(sizes)}",
        ]
    return lines + [wording.features(sizes)] * bool(sizes.features)
