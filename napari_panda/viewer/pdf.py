"""A report's HTML on one A4 page."""

from pathlib import Path

from qtpy.QtCore import QMarginsF, QSizeF
from qtpy.QtGui import QPageLayout, QPageSize, QPainter, QPdfWriter, QTextDocument

from napari_panda.files import replacing

PAGE_WIDTH = 730
SMALLEST_SCALE = 0.6  # a report that would need smaller print takes more pages


def write_pdf(path: Path, html: str) -> None:
    with replacing(path) as draft:
        writer = QPdfWriter(str(draft))
        writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
        writer.setPageMargins(QMarginsF(10, 10, 10, 10), QPageLayout.Unit.Millimeter)
        writer.setResolution(96)
        document = QTextDocument()
        document.setHtml(html)
        document.setTextWidth(PAGE_WIDTH)
        size = document.size()
        scale = min(writer.width() / size.width(), writer.height() / size.height())
        if scale < SMALLEST_SCALE:
            document.setPageSize(QSizeF(PAGE_WIDTH, PAGE_WIDTH * writer.height() / writer.width()))
            document.print(writer)
        else:
            with QPainter(writer) as painter:
                painter.scale(scale, scale)
                document.drawContents(painter)
        del writer  # which closes the file
