"""The worklist's slides, their order and their summaries, which are read in the background as they are needed."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, Qt, Signal
from qtpy.QtGui import QIcon

from napari_panda.errors import PandaError
from napari_panda.export import wording
from napari_panda.models.distributions import uncertainty
from napari_panda.review.out_folders import gather_results_below
from napari_panda.review.worklist import Summary, cases_by_folder, summarise, summary_of
from napari_panda.sample import slide_title
from napari_panda.slides.slide import open_slide
from napari_panda.text import printable
from napari_panda.viewer.canvas.drawing import pixmap_of
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.state.slide_state import SlideState

THUMBNAIL = 52
ORDERS = {
    "By case": lambda answer: 0,
    "Highest risk first": lambda answer: -answer.expected_grade,
    "Most uncertain first": lambda answer: -uncertainty(np.array(answer.distribution)),
}
TOP = QModelIndex()


class WorklistModel(QAbstractListModel):
    _summarised = Signal(object, object)
    _gathered = Signal()
    _pictured = Signal(object, object)

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.paths: list[Path] = []
        self.cases: dict[Path, str] = {}
        self.order = next(iter(ORDERS))
        self.summaries: dict[Path, Summary] = {}
        self.busy: Path | None = None  # being graded
        self._icons: dict[Path, QIcon] = {}
        self._rows: dict[Path, int] = {}
        self.readers = [ThreadPoolExecutor(1), ThreadPoolExecutor(1)]  # for summaries, and for thumbnails in view
        self._summarised.connect(self._take_summary)
        self._pictured.connect(self._show_picture)
        self._gathered.connect(session.take_in_other_windows)
        session.on(
            self._follow,
            session.result_changed,
            session.drawings_changed,
            session.cores_changed,
            session.verdicts_changed,
        )
        session.slides.graded.connect(self._summarise)
        session.model_changed.connect(self._read_again)
        session.reviewer_changed.connect(self.arrange)

    def add(self, paths: list[Path]) -> None:
        if new := [path for path in dict.fromkeys(paths) if path not in self.cases]:
            self.cases = cases_by_folder([*self.paths, *new]) | self.cases
            self.paths = [*self.paths, *new]
            self.arrange()
            for path in new:
                self.readers[0].submit(self._read_summary, path, self._session.model_version)

    def gather_results(self, folders: list[Path]) -> None:
        """Of `napari-panda grade`. Call it before `add`, whose summaries then include them."""
        for folder in folders:
            self.readers[0].submit(self._gather, folder)

    def clear(self) -> None:
        """Only the open slides stay."""
        self.paths, self.cases, self.summaries, self._icons = [], {}, {}, {}
        self.arrange()
        self._follow()

    def arrange(self) -> None:
        """Slides without a visible grade come last, so a blind reviewer learns nothing from the order."""

        def place(path: Path) -> tuple[Any, ...]:
            answer = self.summary(path).seen_by(self._session.reviewer).answer
            ranked = self.order != next(iter(ORDERS))
            return (
                ranked and not answer,
                ORDERS[self.order](answer) if answer else 0,
                *natural(self.cases[path], path.name),
            )

        self.beginResetModel()
        self.paths.sort(key=place)
        self._rows = {path: row for row, path in enumerate(self.paths)}
        self.endResetModel()

    def update(self, summary: Summary) -> None:
        if summary.path in self._rows:
            self.summaries[summary.path] = summary
            self.redraw(summary.path)

    def redraw(self, path: Path) -> None:
        if path in self._rows:
            self.dataChanged.emit(self.index_of(path), self.index_of(path))

    def index_of(self, path: Path) -> QModelIndex:
        return self.index(self._rows.get(path, -1))

    def summary(self, path: Path) -> Summary:
        return self.summaries.get(path) or Summary(path)

    def fresh_summary(self, path: Path) -> Summary:
        """As stored now, with a failure to grade it that only this window knows of."""
        stored, known = summary_of(path, self._session.model_version), self.summary(path).outcome
        return stored if stored.outcome or not known or known.is_lasting else replace(stored, outcome=known)

    def shown(self, summary: Summary) -> Summary:
        """What the reviewer may see of it, noting that they have."""
        summary = summary.seen_by(self._session.reviewer)
        if summary.answer:
            self._session.reviewer.note_seen(summary.fingerprint)
        return summary

    def case_of(self, path: Path) -> tuple[str, list[Path]]:
        name = self.cases[path]
        return name, sorted((other for other in self.paths if self.cases[other] == name), key=lambda p: natural(p.name))

    def rowCount(self, parent: QModelIndex = TOP) -> int:
        return len(self.paths)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        path = self.paths[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            model, verdict = wording.worklist_lines(self.shown(self.summary(path)))
            name = slide_title(path)
            name = name if len(name) < 22 else f"{name[:12]}…{name[-8:]}"
            return f"{name}\n{'Grading…' if path == self.busy else model}\n{verdict}"
        if role == Qt.ItemDataRole.ToolTipRole:
            shown = self.summary(path).seen_by(self._session.reviewer)
            remark = f"{shown.outcome.message} {shown.warning}" if shown.outcome else ""
            return html.escape(printable(f"{path} (case {self.cases[path]}) {remark}"))
        if role == Qt.ItemDataRole.DecorationRole:
            if path not in self._icons:
                self._icons[path] = QIcon(pixmap_of(np.full((THUMBNAIL, THUMBNAIL, 3), 128, np.uint8)))
                self.readers[1].submit(self._read_picture, path)
            return self._icons[path]
        return None

    def _follow(self) -> None:
        self.add([state.slide.path for state in self._session.slides.states.values()])
        if state := self._session.state:
            self._summarise(state)

    def _summarise(self, state: SlideState) -> None:
        if not state.present.results.picked:
            self.update(summarise(state.present, self._session.model_version))

    def _read_again(self) -> None:
        self.summaries = {}
        self.arrange()
        for path in self.paths:
            self.readers[0].submit(self._read_summary, path, self._session.model_version)

    def _gather(self, folder: Path) -> None:
        gather_results_below(folder)
        with suppress(RuntimeError):  # the panel may be gone by now
            self._gathered.emit()

    def _read_summary(self, path: Path, model_version: str | None) -> None:
        with suppress(RuntimeError):
            if model_version == self._session.model_version:
                self._summarised.emit(summary_of(path, model_version), model_version)

    def _take_summary(self, summary: Summary, model_version: str | None) -> None:
        """One that is there already came from the open slide, and is newer."""
        if model_version == self._session.model_version and summary.path not in self.summaries:
            self.update(summary)
            if len(self.summaries) == len(self.paths) and self.order != next(iter(ORDERS)):
                self.arrange()

    def _read_picture(self, path: Path) -> None:
        with suppress(PandaError, RuntimeError), open_slide(path) as slide:
            picture = slide.thumbnail(THUMBNAIL)
            padding = [((THUMBNAIL - side) // 2, (THUMBNAIL - side + 1) // 2) for side in picture.shape[:2]]
            self._pictured.emit(path, np.pad(picture, [*padding, (0, 0)], constant_values=255))

    def _show_picture(self, path: Path, picture: np.ndarray) -> None:
        self._icons[path] = QIcon(pixmap_of(picture))
        self.redraw(path)


def natural(*names: str) -> list[list[Any]]:
    """A sort key under which A2 comes before A10."""
    return [
        [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name.casefold()))]
        for name in names
    ]
