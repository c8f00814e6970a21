"""A grade in words and as a chart."""

from qtpy.QtWidgets import QWidget

from napari_panda.export import wording
from napari_panda.grading.result import Grading
from napari_panda.viewer.distribution import DistributionChart
from napari_panda.viewer.style import Palette, label, link, row, set_text, stack


class ResultView(QWidget):
    def __init__(self, colours: Palette) -> None:
        super().__init__()
        self._result: Grading | None = None
        self.headline = label("headline")
        self.cautions = label("caution")
        self.probabilities = label()
        self.chart = DistributionChart(colours)
        self.caption = label("muted")
        self.curve_button = link(checkable=True)
        self.curve_button.toggled.connect(self._show_chart)
        self._under_chart = row(self.caption, self.curve_button)
        self.notes = label("muted")
        stack(self, self.headline, self.cautions, self.probabilities, self.chart, self._under_chart, self.notes)

    def show_result(self, result: Grading | None) -> None:
        self._result = result
        texts = [""] * 4
        if result:
            cancer, significant = map(wording.percent, (result.cancer_probability, result.significant_probability))
            texts = [
                wording.headline(result),
                "\n".join(wording.cautions(result)),
                f"Cancer {cancer}   ·   ISUP 2 or more {significant}",
                "\n".join([*result.notes, wording.model_line(result)]),
            ]
        for widget, text in zip((self.headline, self.cautions, self.probabilities, self.notes), texts, strict=True):
            set_text(widget, text)
        self._under_chart.setVisible(result is not None)
        self.curve_button.setVisible(bool(result and result.curve))
        self._show_chart()

    def _show_chart(self) -> None:
        result = self._result
        as_curve = self.curve_button.isChecked() and bool(result and result.curve)
        self.curve_button.setText("Show bars" if as_curve else "Show LDL curve")
        members = len(result.members) if result else 0
        spread = f"Lines: range of {members} networks" if members > 1 else ""
        self.caption.setText("Raw output, smoothed by design" if as_curve else spread)
        self.chart.show_result(result, as_curve)
