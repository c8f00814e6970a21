"""The offer of the PANDA winners' model, while the far weaker bundled one is in use."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_panda.models.spec import read_spec
from napari_panda.models.zoo.catalogue import BUNDLED, WINNER, installed_models
from napari_panda.models.zoo.winner_files import PRIVATE_QWK, PUBLIC_QWK, TERMS
from napari_panda.settings import change_settings, load_settings
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import column, even_row, label, link, stack


class WinnerOffer(QWidget):
    accepted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.open_button = link("Get a far more accurate model…")
        self.accept_button, self.later_button = QPushButton("Accept and download"), QPushButton("Not now")
        own = read_spec(installed_models()[BUNDLED]).figures[0]
        figures = even_row(
            label(text=f"Bundled, in use\nWeighted kappa {own.value:.2f}\non {own.measured_on}"),
            label(text=f"PANDA winners'\n{PRIVATE_QWK:.2f} and {PUBLIC_QWK:.2f}\nby their report, on two test sets"),
        )
        title = label("caution", "A far more accurate model is free for research.")
        self.details = column(title, figures, label("muted", TERMS), even_row(self.accept_button, self.later_button))
        stack(self, self.open_button, self.details)
        self.open_button.clicked.connect(lambda: self._unfold(True))
        self.later_button.clicked.connect(self._decline)
        self.accept_button.clicked.connect(self._accept)
        self._unfold(not load_settings().winner_declined)
        session.on(self._refresh, session.result_changed, session.model_changed)

    def _unfold(self, shown: bool) -> None:
        self.details.setVisible(shown)
        self.open_button.setVisible(not shown)

    def _decline(self) -> None:
        self._unfold(False)
        self._session.attempt(lambda: change_settings(winner_declined=True))

    def _accept(self) -> None:
        self._unfold(False)
        self.accepted.emit()

    def _refresh(self) -> None:
        self.setVisible(self._session.model == BUNDLED and WINNER not in installed_models())
        if self._session.revealed:  # a result needs the room
            self._unfold(False)
