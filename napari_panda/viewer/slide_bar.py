"""Opening, choosing and closing slides, and their pixel size."""

from magicgui.widgets import LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QPushButton, QWidget

from napari_panda.errors import PandaError
from napari_panda.slides.slide import SUFFIXES
from napari_panda.viewer.slides import OpenSlides
from napari_panda.viewer.style import label, link, row, stack


class SlideBar(QWidget):
    complained = Signal(str)

    def __init__(self, slides: OpenSlides) -> None:
        super().__init__()
        self._slides = slides
        self.chooser = QComboBox()
        self.chooser.setPlaceholderText("No slide is open")
        self.chooser.activated.connect(lambda index: slides.show(list(slides.states)[index]))
        self.open_button = QPushButton("Open…")
        self.open_button.clicked.connect(self._browse)
        self.close_button = QPushButton("Close")
        self.close_button.clicked.connect(slides.close_current)
        self.details = label("muted")
        self.change_button = link("Change")
        self.change_button.setToolTip("Correct the slide's pixel size")
        self.spacing = LineEdit(tooltip="Scans at 20× are usually near 0.5, and at 40× near 0.25")
        self.spacing.native.setPlaceholderText("for example 0.5")
        self.spacing.native.returnPressed.connect(self.apply_spacing)
        self._spacing_row = row(label(text="µm per pixel"), self.spacing.native, stretch=1)
        self.change_button.clicked.connect(self._spacing_row.show)
        files = row(self.chooser, self.open_button, self.close_button)
        stack(self, files, row(self.details, self.change_button), self._spacing_row, spacing=4)
        slides.changed.connect(self._refresh)
        self._refresh()

    def open_paths(self, paths: list[str]) -> None:
        """Shows the first. Those that cannot be opened are named, and do not stop the others."""
        before, faults = len(self._slides.states), []
        for path in paths:
            try:
                self._slides.open(path)
            except PandaError as error:
                faults.append(str(error))
        if opened := list(self._slides.states)[before:]:
            self._slides.show(opened[0])
        if faults:
            self.complained.emit("\n".join(faults))

    def apply_spacing(self) -> bool:
        """Use what was typed. An empty field returns to the file's own spacing."""
        state, text = self._slides.current, self.spacing.value.strip()
        try:
            mpp = float(text.replace(",", ".")) if text else None
            if state and mpp != state.slide.mpp_override:
                self._slides.set_spacing(mpp)
        except ValueError:
            self.complained.emit(f"“{text}” is not a number. Type the µm per pixel, such as 0.5.")
        except PandaError as error:
            self.complained.emit(str(error))
        else:
            return True
        return False

    def _browse(self) -> None:
        start = str(self._slides.current.slide.path.parent) if self._slides.current else ""
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in SUFFIXES)
        self.open_paths(QFileDialog.getOpenFileNames(self, "Open slides", start, f"Slides ({patterns})")[0])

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
        if slide is None:
            self.details.setText("Open a slide, or drop one on the window.")
        elif slide.mpp is None:
            self.details.setText("This file does not state its pixel size.")
        else:
            size = " × ".join(f"{side / 1000:.1f}" for side in slide.size_um)
            self.details.setText(f"{size} mm at {slide.mpp:.3g} µm/px" + " (typed)" * bool(slide.mpp_override))
