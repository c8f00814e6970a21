"""Choosing the model and the device."""

from collections.abc import Sequence
from pathlib import Path

from magicgui.widgets import ComboBox, Container
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFileDialog, QPushButton, QWidget

from napari_panda.errors import ModelError
from napari_panda.models.catalogue import installed_models, locate_model
from napari_panda.models.spec import read_spec
from napari_panda.viewer.style import column, label, link, stack

DEVICE_NAMES = {"cpu": "Processor", "mps": "Apple GPU", "cuda": "NVIDIA GPU"}


class ModelSettings(QWidget):
    changed = Signal()
    complained = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.model = ComboBox(label="Model", choices=list(installed_models()))
        self.device = ComboBox(label="Device", choices=[("Automatic", "auto")])
        self.about = label("muted")
        self.folder_button = QPushButton("Use a model's folder…")
        self.folder_button.clicked.connect(self._browse)
        self._form = Container(widgets=[self.model, self.device])
        self._form.margins = (0, 0, 0, 0)
        self._body = column(self._form.native, self.about, self.folder_button)
        self._body.hide()
        self.expander = link(checkable=True)
        self.expander.toggled.connect(self._body.setVisible)
        self.expander.toggled.connect(self._describe)
        stack(self, self.expander, self._body).setAlignment(self.expander, Qt.AlignmentFlag.AlignLeft)
        for control in (self.model, self.device):
            control.changed.connect(lambda: self.changed.emit())
        self.changed.connect(self._describe)
        self._describe()

    def offer_devices(self, names: Sequence[str]) -> None:
        titles = [" ".join([DEVICE_NAMES[name.split(":")[0]], *name.split(":")[1:]]) for name in names]
        with self.device.changed.blocked():
            self.device.choices = [(f"Automatic ({titles[0]})", "auto"), *zip(titles, names, strict=True)]

    def use_folder(self, folder: Path) -> None:
        try:
            spec = read_spec(locate_model(folder))
        except ModelError as error:
            self.complained.emit(str(error))
            return
        self.model.set_choice(f"{spec.name} ({folder})", str(folder))
        self.model.value = str(folder)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.use_folder(Path(folder))

    def _describe(self) -> None:
        self.expander.setText(f"{'▾' if self.expander.isChecked() else '▸'} Model and device")
        try:
            spec = read_spec(locate_model(self.model.value))
            self.about.setText(f"{spec.description} {spec.validation} Licence: {spec.licence}.".strip())
        except ModelError as error:
            self.about.setText(str(error))
