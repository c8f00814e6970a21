"""One cell's text -> an id, a grade, Gleason scores or a number."""

import math
import re
import unicodedata

from napari_panda.files import FORMULA_STARTS
from napari_panda.grading.gleason import BENIGN, ISUP_OF_SCORE, patterns_of
from napari_panda.tables.problems import CellError

BLANKS = {"", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "unknown"}
BENIGN_WORDS = {"benign", "negative", "neg", "normal", "no cancer", "no tumor", "no tumour"}
PADDING = " \t\r\n\xa0\u2007\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
SLIDE_SUFFIX = re.compile(r"(\.ome)?\.(tiff?|svs|ndpi|mrxs|scn|bif|vms|vmu|svslide|czi|dcm|zarr|png|jpe?g)$", re.I)

_WHOLE = r"(\d{1,2})(?:[.,]0+)?(?:e[+-]?0+)?"
_GRADE = re.compile(rf"(?:(?:who|isup|grade|group|gg|g)[ :/_-]*)*{_WHOLE}")
_ROMAN = re.compile(r"(?:(?:who|isup|grade|group|gg)[ :/_-]*)*(i{1,3}|iv|v)")
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v")
_PAIR = r"(?P<primary>\d)\+(?P<secondary>\d)"
_SUM = r"(?P<sum>\d{1,2})(?P<letter>[ab])?"
_SCORE_FORMS = [
    re.compile(rf"(?:gleason(?:score)?|gs)?:?{form}")
    for form in (
        rf"\(?{_PAIR}\)?(?:={_SUM})?",
        rf"{_PAIR}\({_SUM}\)",
        rf"{_SUM}[=(]{_PAIR}\)?",
        rf"{_SUM}(?:[.,]0+)?",
    )
]
_LETTERED = {"7a": "3+4", "7b": "4+3"}


def trimmed(cell: str) -> str:
    """The cell without padding, and without the apostrophe that keeps a spreadsheet from running it."""
    text = cell.strip(PADDING)
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def is_blank(cell: str) -> bool:
    return cell.casefold() in BLANKS


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else f"{cell[:60]}…")


def without_slide_suffix(image_id: str) -> str:
    return SLIDE_SUFFIX.sub("", image_id)


def name_key(name: str) -> str:
    """The same for names that differ only by case, spaces or a final full stop."""
    return _folded(name).replace(" ", "")


def parse_id(cell: str) -> str:
    if not cell:
        raise CellError("the row has no slide id")
    if re.fullmatch(r"\d[.,]\d+E\+\d+", cell):
        raise CellError("a spreadsheet has rounded the id to a number (format the column as text and enter it again)")
    return cell


def parse_grade(cell: str) -> int:
    text = _folded(cell)
    if text in BENIGN_WORDS:
        return 0
    if (match := _GRADE.fullmatch(text)) and int(match[1]) <= 5:
        return int(match[1])
    if match := _ROMAN.fullmatch(text):
        return _ROMAN_NUMERALS.index(match[1]) + 1
    raise CellError(f"{quoted(cell)} is not an ISUP grade from 0 to 5")


def parse_scores(cell: str) -> frozenset[str]:
    """Every Gleason score that the cell can mean: one for "3+4", two for the bare sum "7"."""
    text = _folded(cell)
    if text in BENIGN_WORDS:
        return frozenset({BENIGN})
    for form in _SCORE_FORMS:
        if (match := form.fullmatch(text.replace(" ", ""))) and (scores := _scores_with(match.groupdict())):
            return scores
    raise CellError(f"{quoted(cell)} is not a Gleason score from 3+3 to 5+5, or benign")


def _scores_with(parts: dict[str, str | None]) -> frozenset[str]:
    scores = set(ISUP_OF_SCORE)
    if parts.get("primary"):
        scores &= {f"{parts['primary']}+{parts['secondary']}"}
    if total := parts["sum"]:
        scores = {score for score in scores if sum(patterns_of(score)) == int(total)}
    if parts["letter"]:
        scores &= {_LETTERED.get(f"{total}{parts['letter']}", "")}
    return frozenset(scores)


def parse_pattern(cell: str) -> int:
    text = _folded(cell)
    if text in BENIGN_WORDS:
        return 0
    if (match := re.fullmatch(_WHOLE, text)) and int(match[1]) in (0, 3, 4, 5):
        return int(match[1])
    raise CellError(f"{quoted(cell)} is not a Gleason pattern from 3 to 5, or 0")


def parse_number(cell: str) -> float:
    """A small number or a percentage. No value here reaches a thousand, so a comma is a decimal mark."""
    text = _folded(cell).replace(",", ".").replace("−", "-")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise CellError(f"{quoted(cell)} is not a number")
    return number / 100 if text.endswith("%") else number


def _folded(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
