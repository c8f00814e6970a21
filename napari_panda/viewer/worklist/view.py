"""The worklist's dock."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import QModelIndex, QSize, Qt
from qtpy.QtWidgets import QFileDialog, QListView, QPushButton, QWidget
from superqt.utils import qthrottled

from napari_panda.export import wording
from napari_panda.review.worklist import cases_by_table, summarise_case
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import even_row, label, link, row, set_text, stack
from napari_panda.viewer.worklist.grader import WorklistGrader
from napari_panda.viewer.worklist.model import ORDERS, THUMBNAIL, WorklistModel

MAX_PROBLEMS_TOLD = 3
REFRESH_MS = 300  # while thousands of summaries arrive


class WorklistView(QWidget):
    def __init__(self, session: Session, worklist: WorklistModel, grader: WorklistGrader) -> None:
        super().__init__()
        self._session, self._worklist, self._grader = session, worklist, grader
        self.order = ComboBox(choices=list(ORDERS))
        self.order.changed.connect(self._reorder)
        self.grade_all_button = QPushButton()
        self.grade_all_button.clicked.connect(lambda: grader.stop() if grader.left else grader.start())
        self.list = QListView()
        self.list.setModel(worklist)
        self.list.setUniformItemSizes(True)
        self.list.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(self._on_click)
        self.case = label()
        self.table_button = link("Cases from a table…")
        self.table_button.clicked.connect(self._read_cases)
        clear_button = link("Clear")
        clear_button.setToolTip("Empty the list. Reviews and results are kept.")
        clear_button.clicked.connect(self._clear)
        hint = label("muted", "Space opens the next slide.")
        parts = (
            row(self.order.native, self.grade_all_button),
            self.list,
            self.case,
            hint,
            even_row(self.table_button, clear_button),
        )
        stack(self, *parts).setContentsMargins(6, 4, 6, 4)
        self.setMinimumWidth(270)
        for signal in (
            session.slide_changed,
            session.verdicts_changed,
            session.cores_changed,
            grader.advanced,
            worklist.modelReset,
        ):
            signal.connect(self._refresh)
        refresh_soon: Callable[[], Any] = qthrottled(self._refresh, REFRESH_MS, parent=self)
        worklist.dataChanged.connect(lambda: refresh_soon())
        grader.advanced.connect(self._sort_when_graded)
        self._refresh()

    def step(self, by: int) -> None:
        state = self._session.state
        position = self._worklist.index_of(state.slide.path).row() if state else -1
        for row_number in range(position + by, len(self._worklist.paths) if by > 0 else -1, by):
            if self._open(self._worklist.index(row_number)):
                return

    def _open(self, index: QModelIndex) -> bool:
        return self._session.attempt(lambda: self._session.slides.go_to(self._worklist.paths[index.row()]))

    def _on_click(self, index: QModelIndex) -> None:
        self._open(index)

    def _clear(self) -> None:
        self._grader.stop()
        self._worklist.clear()

    def _sort_when_graded(self) -> None:
        if not self._grader.left:
            self._worklist.arrange()

    def _reorder(self) -> None:
        self._worklist.order = self.order.value
        self._worklist.arrange()

    def _read_cases(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "A table of slides and cases", "", "Tables (*.csv *.tsv *.xlsx)")
        if name:
            self.use_case_table(Path(name), self._worklist.paths)

    def use_case_table(self, table: Path, slides: list[Path]) -> None:
        problems: list[str] = []

        def read() -> None:
            cases, problems[:] = cases_by_table(slides, table)
            self._worklist.cases |= cases
            self._worklist.arrange()

        if self._session.attempt(read) and problems:
            more = len(problems) - MAX_PROBLEMS_TOLD
            self._session.complained.emit("\n".join(problems[:MAX_PROBLEMS_TOLD] + [f"And {more} more."] * (more > 0)))

    def _refresh(self) -> None:
        left, state = self._grader.left, self._session.state
        self.grade_all_button.setText(f"Stop ({left})" if left else "Grade all")
        if not self.isVisible():
            return
        self.list.viewport().update()  # type: ignore[union-attr]
        if state is None or state.slide.path not in self._worklist.cases:
            set_text(self.case, "")
            return
        if (index := self._worklist.index_of(state.slide.path)) != self.list.currentIndex():
            self.list.setCurrentIndex(index)
        name, paths = self._worklist.case_of(state.slide.path)
        case = summarise_case([self._worklist.summary(path).seen_by(self._session.reviewer) for path in paths])
        set_text(self.case, "\n".join([wording.case_title(name), *wording.case_lines(case)]))

    def showEvent(self, event: object) -> None:
        self._refresh()
