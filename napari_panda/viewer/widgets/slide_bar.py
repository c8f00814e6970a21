"""Opening, choosing and closing slides, and their pixel size."""

from pathlib import Path

from magicgui.widgets import LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QLabel, QMenu, QPushButton, QWidget

from napari_panda.errors import PandaError
from napari_panda.slides.readers import pictures
from napari_panda.slides.readers.formats import SUFFIXES
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, link, row, stack


class SlideBar(QWidget):
    chosen = Signal(list)  # of paths

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._slides = session, session.slides
        self.chooser = QComboBox()
        self.chooser.setPlaceholderText("No slide is open")
        self.chooser.activated.connect(lambda index: self._slides.show(list(self._slides.states)[index]))
        self.open_button = QPushButton("Open")
        menu = QMenu(self)
        menu.addAction("Slides…", self._browse_slides)
        menu.addAction("A folder of slides…", self._browse_folder)
        self.open_button.setMenu(menu)
        self.close_button = QPushButton("Close")
        self.close_button.clicked.connect(self._slides.close_current)
        self.details = label("muted")
        self.change_button = link("Change")
        self.change_button.setToolTip("Correct the slide's pixel size")
        self.spacing = LineEdit(tooltip="Scans at 20× are usually near 0.5, and at 40× near 0.25")
        self.spacing.native.setPlaceholderText("for example 0.5")
        self.spacing.native.returnPressed.connect(self.apply_spacing)
        self._spacing_row = row(QLabel("µm per pixel"), self.spacing.native, stretch=1)
        self.change_button.clicked.connect(self._spacing_row.show)
        files = row(self.chooser, self.open_button, self.close_button)
        stack(self, files, row(self.details, self.change_button), self._spacing_row, spacing=3)
        self._slides.changed.connect(self._refresh)
        self._refresh()

    def open_first(self, paths: list[Path]) -> None:
        """Those before it that cannot be opened are named."""
        faults = [] if paths else ["No slides were found there."]
        for path in paths:
            try:
                self._slides.go_to(path)
                break
            except PandaError as error:
                faults.append(str(error))
        if faults:
            self._session.complained.emit("\n".join(faults[:5]))

    def apply_spacing(self) -> bool:
        """Use what was typed. An empty field returns to the file's own spacing."""
        state, text = self._slides.current, self.spacing.value.strip()
        try:
            mpp = float(text.replace(",", ".")) if text else None
        except ValueError:
            self._session.complained.emit(f"“{text}” is not a number. Type the µm per pixel, such as 0.5.")
            return False
        return (
            not state or mpp == state.slide.mpp_override or self._session.attempt(lambda: self._slides.set_spacing(mpp))
        )

    @property
    def _start(self) -> str:
        return str(self._slides.current.slide.path.parent) if self._slides.current else ""

    def _browse_slides(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in SUFFIXES + pictures.SUFFIXES)
        if names := QFileDialog.getOpenFileNames(self, "Open slides", self._start, f"Slides ({patterns})")[0]:
            self.chosen.emit([Path(name) for name in names])

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of slides", self._start):
            self.chosen.emit([Path(name)])

    def _refresh(self) -> None:
        layers, state = list(self._slides.states), self._slides.current
        slide = state.slide if state else None
        self.chooser.clear()
        self.chooser.addItems([layer.name for layer in layers])
        self.chooser.setCurrentIndex(layers.index(self._slides.layer) if slide else -1)
        self.close_button.setEnabled(slide is not None)
        self.change_button.setVisible(bool(slide and slide.mpp))
        self._spacing_row.setVisible(bool(slide and not slide.mpp))
        self.spacing.value = str(slide.mpp_override or "") if slide else ""
        if slide is None and self._slides.external is not None:
            self.details.setText(f"Click Grade to use the layer “{self._slides.external.name}”.")
        elif slide is None:
            self.details.setText("Drop a slide or a folder on the window.")
        elif slide.mpp is None:
            self.details.setText("This file does not state its pixel size.")
        else:
            size = " × ".join(f"{side / 1000:.1f}" for side in slide.size_um)
            self.details.setText(f"{size} mm at {slide.mpp:.3g} µm/px" + " (typed)" * bool(slide.mpp_override))
