"""The drawing tools."""

from functools import partial

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QGridLayout, QPushButton, QWidget

from napari_panda.export import wording
from napari_panda.export.heatmaps import FINDING_COLOURS
from napari_panda.viewer.canvas.tools import TOOLS
from napari_panda.viewer.state.session import Session
from napari_panda.viewer.style import label, set_text, stack

LAYOUT = ("benign", "excluded", "3", "cribriform", "4", "intraductal", "5", "perineural", "roi", "ruler", "erase")


class MarksView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.buttons = {tool: QPushButton(TOOLS[tool][0]) for tool in LAYOUT}
        for tool, button in self.buttons.items():
            button.setObjectName("tool")
            button.setCheckable(True)
            button.clicked.connect(partial(self.toggle, tool))
            if tool in FINDING_COLOURS:
                swatch = QPixmap(12, 12)
                swatch.fill(QColor(*FINDING_COLOURS[tool]))
                button.setIcon(QIcon(swatch))
        self.undo_button = QPushButton("Undo (Ctrl+Z)")
        self.undo_button.clicked.connect(self.undo)
        self._tools = QWidget()
        grid = QGridLayout(self._tools)
        grid.setContentsMargins(0, 0, 0, 0)
        for position, button in enumerate([*self.buttons.values(), self.undo_button]):
            grid.addWidget(button, *divmod(position, 2))
        self.measured = label()
        hint = label("muted", "Choose a tool, then drag on the slide. The right button moves it.")
        stack(self, hint, self._tools, self.measured, spacing=8).addStretch()
        session.on(
            self._refresh, session.result_changed, session.drawings_changed, session.cores_changed, session.tool_changed
        )

    def toggle(self, tool: str, *_: object) -> None:
        self._session.set_tool(None if self._session.tool == tool else tool)

    def undo(self) -> None:
        self._session.edit(lambda review: review.journal.undo())

    def redo(self) -> None:
        self._session.edit(lambda review: review.journal.redo())

    def _refresh(self) -> None:
        review, revealed = self._session.review, self._session.revealed
        self._tools.setEnabled(review is not None)
        self.undo_button.setEnabled(bool(review and review.journal.can_undo))
        for tool, button in self.buttons.items():
            button.setChecked(tool == self._session.tool)
        lines = []
        if revealed and (measured := revealed.measurement):
            lines = [wording.measurement_line(measured, revealed.cores_confirmed)]
            lines += [
                f"Pattern {wording.pattern_shares(measured)}" if measured.isup else "",
                wording.features(measured),
            ]
        set_text(self.measured, "\n".join(filter(None, lines)))
