"""Reports, GeoJSON and tables out of the viewer, and GeoJSON in."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QMenu, QPushButton

from napari_panda.errors import ReviewError
from napari_panda.export.geojson import to_geojson
from napari_panda.export.qupath_import import read_geojson
from napari_panda.export.report import case_report, slide_report
from napari_panda.export.table import write_worklist
from napari_panda.files import write_text
from napari_panda.review.slide_review import SlideReview
from napari_panda.review.worklist import Summary, review_or_summary
from napari_panda.slides.finding import slide_name
from napari_panda.viewer.pdf import write_pdf
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.worklist.model import WorklistModel


class ExportButton(QPushButton):
    def __init__(self, session: Session, worklist: WorklistModel) -> None:
        super().__init__("Export")
        self._session, self._worklist = session, worklist
        self._folder: Path | None = None
        menu = QMenu(self)
        self.entries = {
            "slide": menu.addAction("Slide report…", lambda: self._save(self._stem, (".pdf", ".html"), self._slide)),
            "case": menu.addAction("Case report…", lambda: self._save("case", (".pdf", ".html"), self._case)),
            "table": menu.addAction("Worklist as CSV…", lambda: self._save("worklist", (".csv",), self._table)),
            "geojson": menu.addAction(
                "Regions for QuPath…", lambda: self._save(self._stem, (".geojson",), self._regions)
            ),
            "import": menu.addAction("Import regions from QuPath…", self._import),
        }
        self.setMenu(menu)
        session.on(lambda: self.setEnabled(session.review is not None))

    @property
    def _review(self) -> SlideReview:
        assert self._session.review
        return self._session.review

    @property
    def _stem(self) -> str:
        return slide_name(self._review.slide.path)[:120]

    def _save(self, stem: str, suffixes: tuple[str, ...], write: Callable[[Path], None]) -> None:
        kinds = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
        start = (self._folder or self._review.slide.path.parent) / f"{stem}{suffixes[0]}"
        name, kind = QFileDialog.getSaveFileName(self, "Export", str(start), ";;".join(kinds))
        if not name:
            return
        path = Path(name)

        def save() -> None:
            nonlocal path
            if path.suffix.lower() not in suffixes:  # so that a slide is never written over
                path = path.with_name(path.name + kinds.get(kind, suffixes[0]))
                if path.exists():
                    raise ReviewError(f"{path.name} exists already. To replace it, choose it by its full name.")
            QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
            try:
                write(path)
            finally:
                QApplication.restoreOverrideCursor()

        if self._session.attempt(save):
            self._folder = path.parent
            self._session.informed.emit(f"Saved {path.name}.")

    def _slide(self, path: Path) -> None:
        _write_report(path, slide_report(self._review, self._session.reviewer))

    def _case(self, path: Path) -> None:
        name, slides = self._worklist.case_of(self._review.slide.path)
        _write_report(path, case_report(name, _opened(slides, self._session.model_version), self._session.reviewer))

    def _table(self, path: Path) -> None:
        summaries = [self._worklist.shown(self._worklist.fresh_summary(slide)) for slide in self._worklist.paths]
        write_worklist(path, summaries, self._worklist.cases)

    def _regions(self, path: Path) -> None:
        review = self._review
        result = None if self._session.hidden else review.result
        write_text(path, json.dumps(to_geojson(review.slide.mpp or 1, result, review.regions)))

    def _import(self) -> None:
        start = str(self._folder or self._review.slide.path.parent)
        name, _ = QFileDialog.getOpenFileName(self, "Import regions", start, "GeoJSON (*.geojson *.json *.gz *.zip)")
        told = []

        def add(review: SlideReview) -> None:
            regions, skipped = read_geojson(Path(name), review.slide)
            review.add_regions(regions, self._session.reviewer)
            told.append(f"Regions imported: {len(regions)}.")
            told.extend(f"Left out: {count} ({cause})." for cause, count in skipped.items())

        if name and self._session.edit(add):
            self._session.informed.emit(" ".join(told))


def _opened(paths: list[Path], model_version: str | None) -> Iterator[SlideReview | Summary]:
    for path in paths:
        yield (review := review_or_summary(path, model_version))
        if isinstance(review, SlideReview):
            review.slide.close()


def _write_report(path: Path, html: str) -> None:
    (write_pdf if path.suffix.lower() == ".pdf" else write_text)(path, html)
