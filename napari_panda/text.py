"""Making users' text, such as a file's name, safe to print and to store."""

import re

# Control codes, which a terminal would obey, and the stand-ins that Python uses for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Whatever cannot be shown becomes the replacement character. Tabs and line ends stay."""
    return _UNPRINTABLE.sub("\ufffd", text)


def printable_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")
