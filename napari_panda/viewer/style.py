"""The panel's look, from napari's theme."""

from dataclasses import dataclass

from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QBoxLayout, QHBoxLayout, QLabel, QPushButton, QSizePolicy, QVBoxLayout, QWidget

ACCENT = "#1f6fd0"


@dataclass(frozen=True)
class Palette:
    text: QColor
    muted: QColor
    track: QColor
    bar: QColor
    accent: QColor
    dark: bool

    @classmethod
    def of(cls, theme: str) -> "Palette":
        colours = get_theme(theme)
        dark = QColor(colours.background.as_hex()).lightness() < 128
        shades = ("#aab2bd", "#343943", "#6f7b8b", "#4d9bf5") if dark else ("#575c66", "#dcd9d7", "#9aa3b0", ACCENT)
        return cls(QColor(colours.text.as_hex()), *map(QColor, shades), dark)  # type: ignore[call-arg]

    @property
    def sheet(self) -> str:
        caution, problem = ("#ffcc66", "#4d2b2e") if self.dark else ("#7a4a00", "#f8dcdc")
        return f"""
            QPushButton#grade {{ background: {ACCENT}; color: white; font-size: 13pt; font-weight: bold;
                                 border-radius: 5px; }}
            QPushButton#grade:hover {{ background: #3583e3; }}
            QPushButton#grade:disabled {{ background: {self.track.name()}; color: {self.muted.name()}; }}
            QPushButton#link {{ background: transparent; color: {self.accent.name()}; padding: 0; }}
            QProgressBar {{ border: none; border-radius: 4px; background: {self.track.name()};
                            min-height: 8px; max-height: 8px; }}
            QProgressBar::chunk {{ background: {self.accent.name()}; border-radius: 4px; }}
            QLabel#headline {{ font-size: 13pt; font-weight: bold; }}
            QLabel#muted {{ color: {self.muted.name()}; }}
            QLabel#caution {{ color: {caution}; }}
            QLabel#problem {{ background: {problem}; border-radius: 4px; padding: 8px; }}
            QLabel#notice {{ background: {self.track.name()}; border-radius: 4px; padding: 5px; }}
            QLabel#signed {{ color: {"#6fdc9c" if self.dark else "#146c3a"}; }}
            QPushButton#tool {{ text-align: left; padding-left: 8px; }}
            QPushButton#tool:checked {{ background: {ACCENT}; color: white; }}
            QPushButton::menu-indicator {{ width: 0; }}
            QScrollArea, QTabWidget::pane {{ border: none; }}
            QTabBar::tab {{ background: transparent; border: none; border-bottom: 2px solid {self.track.name()};
                            color: {self.muted.name()}; padding: 3px 10px; margin: 0; }}
            QTabBar::tab:selected {{ color: {self.text.name()}; border-bottom-color: {self.accent.name()}; }}
            QListView, QTableView {{ background: transparent; border: none; }}
            QListView::item:selected, QTableView::item:selected {{ background: {self.track.name()};
                                                                   color: {self.text.name()}; }}
        """


def label(role: str = "", text: str = "") -> QLabel:
    """Plain text, so that a file's name is never read as markup."""
    widget = QLabel(text)
    widget.setObjectName(role)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setIndent(0)
    widget.setWordWrap(True)
    widget.setMinimumWidth(1)  # a long file name must not widen the panel
    return widget


def link(text: str = "", *, checkable: bool = False) -> QPushButton:
    """A button that looks like a link."""
    button = QPushButton(text)
    button.setObjectName("link")
    button.setCheckable(checkable)
    return button


def set_text(widget: QLabel, text: str) -> None:
    widget.setText(text)
    widget.setVisible(bool(text))


def row(*parts: QWidget, stretch: int = 0) -> QWidget:
    """Side by side; the part at `stretch` takes the spare width."""
    widget = QWidget()
    _fill(QHBoxLayout(widget), parts).setStretch(stretch, 1)
    parts[stretch].setSizePolicy(QSizePolicy.Policy.Ignored, parts[stretch].sizePolicy().verticalPolicy())
    return widget


def even_row(*parts: QWidget) -> QWidget:
    widget = QWidget()
    _fill(QHBoxLayout(widget), parts).setSpacing(4)
    return widget


def stack(widget: QWidget, *parts: QWidget, spacing: int = 5) -> QBoxLayout:
    """Lay the parts out in `widget`, one under another."""
    layout = _fill(QVBoxLayout(widget), parts)
    layout.setSpacing(spacing)
    return layout


def column(*parts: QWidget) -> QWidget:
    widget = QWidget()
    stack(widget, *parts)
    return widget


def _fill(layout: QBoxLayout, parts: tuple[QWidget, ...]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
    return layout
