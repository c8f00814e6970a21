"""Gleason scores, ISUP grades and the needle-biopsy rule. A score is text such as "3+4"; benign is "0+0"."""

from collections.abc import Sequence

BENIGN = "0+0"
ISUP_OF_SCORE = {BENIGN: 0, "3+3": 1, "3+4": 2, "4+3": 3, "4+4": 4, "3+5": 4, "5+3": 4, "4+5": 5, "5+4": 5, "5+5": 5}
MINOR_SHARE = 0.05


def patterns_of(score: str) -> tuple[int, int]:
    """The primary and the secondary pattern; (0, 0) for benign."""
    return int(score[0]), int(score[2])


def scores_of(isup: int) -> list[str]:
    return [score for score, grade in ISUP_OF_SCORE.items() if grade == isup]


def biopsy_score(areas: Sequence[float], min_area: float = 0.0) -> str:
    """The score of a needle biopsy from the areas of patterns 3, 4 and 5. Areas under `min_area` do not count."""
    present = {pattern: area for pattern, area in zip((3, 4, 5), areas, strict=True) if area > 0 and area >= min_area}
    if not present:
        return BENIGN
    primary = max(present, key=lambda pattern: (present[pattern], pattern))
    minor = MINOR_SHARE * sum(present.values())
    others = [
        pattern for pattern, area in present.items() if pattern > primary or (pattern < primary and area >= minor)
    ]
    return f"{primary}+{max(others, default=primary)}"
