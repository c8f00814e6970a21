"""Choosing the model and the device."""

from collections.abc import Callable, Sequence

from magicgui.widgets import ComboBox, Container
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QDialog, QTextBrowser, QWidget

from napari_panda.errors import ModelError
from napari_panda.models.spec import read_spec
from napari_panda.models.zoo.card import model_card
from napari_panda.models.zoo.catalogue import (
    default_model,
    installed_models,
    locate_model,
    set_augmentation,
    set_default_model,
)
from napari_panda.viewer.style import label, link, stack
from napari_panda.viewer.widgets.model_adder import ModelAdder

DEVICE_NAMES = {"cpu": "Processor", "mps": "Apple GPU", "cuda": "NVIDIA GPU"}

AUGMENTATIONS = [("Never", "off"), ("On a GPU", "gpu"), ("Always", "on")]
AUGMENTATION_HINT = "Test-time augmentation: two grids and eight views of each mosaic, which is 16 times the work."


class ModelSettings(QWidget):
    changed = Signal()
    complained = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.model = ComboBox(label="Model", choices=_model_names, value=default_model())
        self.device = ComboBox(label="Device", choices=[("Automatic", "auto")])
        self.augmentation = ComboBox(label="Augment", choices=AUGMENTATIONS, tooltip=AUGMENTATION_HINT)
        self._form = Container(widgets=[self.model, self.device, self.augmentation])
        self._form.margins = (0, 0, 0, 0)
        self.about = label("muted")
        self.card_button = link("Read its card")
        self.card = QTextBrowser()
        self.card.setOpenLinks(False)
        self._card_window = QDialog(self)
        self._card_window.setWindowTitle("Model card")
        self._card_window.resize(760, 600)
        stack(self._card_window, self.card)
        self.adder = ModelAdder()
        stack(self, self._form.native, self.about, self.card_button, self.adder)
        self.card_button.clicked.connect(self._card_window.show)
        self.model.changed.connect(self._remember)
        self.device.changed.connect(lambda: self.changed.emit())
        self.augmentation.changed.connect(self._augment)
        self.adder.added.connect(self.choose)
        self.adder.complained.connect(self.complained)
        self._describe()

    def choose(self, name: str) -> None:
        with self.model.changed.blocked():
            self.model.reset_choices()
            self.model.value = name
        self._remember()

    def offer_devices(self, names: Sequence[str]) -> None:
        titles = [" ".join([DEVICE_NAMES[name.split(":")[0]], *name.split(":")[1:]]) for name in names]
        with self.device.changed.blocked():
            self.device.choices = [(f"Automatic ({titles[0]})", "auto"), *zip(titles, names, strict=True)]

    def _remember(self) -> None:
        self._save(set_default_model)

    def _augment(self) -> None:
        self._save(lambda name: set_augmentation(name, self.augmentation.value))

    def _save(self, change: Callable[[str], None]) -> None:
        try:
            change(self.model.value)
        except (ModelError, OSError) as error:
            self.complained.emit(str(error))
        self._describe()
        self.changed.emit()

    def _describe(self) -> None:
        try:
            spec = read_spec(locate_model(self.model.value))
        except ModelError as error:
            self.about.setText(str(error))
            self.card_button.hide()
        else:
            self.about.setText(f"{spec.description} {spec.validation}".strip())
            self.card.setMarkdown(model_card(spec))
            self.card_button.show()
            self.augmentation.enabled = spec.has_mosaics
            with self.augmentation.changed.blocked():
                self.augmentation.value = spec.augmentation


def _model_names(_: object) -> list[str]:
    """A default that has gone stays listed, so that grading says so rather than using another model."""
    return list(dict.fromkeys([*installed_models(), default_model()]))
