"""What can be wrong with a whole table, with one row, and with one cell."""

from dataclasses import dataclass

from napari_panda.errors import PandaError

LEFT_OUT = "left out"


class TableError(PandaError):
    """A table cannot be used at all."""


class CellError(ValueError):
    """A cell cannot be understood. The readers turn this into a `Problem`."""


@dataclass(frozen=True)
class Problem:
    """Something wrong with a part of the data, and what was done about it."""

    where: str
    image_id: str
    cause: str
    action: str

    def __str__(self) -> str:
        slide = f" ({self.image_id})" if self.image_id else ""
        return f"{self.where}{slide}: {self.cause}; {self.action}"
