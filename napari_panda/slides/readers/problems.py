"""Why a file cannot be opened: it is damaged, or it is sound and of a kind that is not read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_panda.errors import PandaError, RefusedError, SlideError

BIO_FORMATS = "Convert it to OME-TIFF or OME-Zarr with Bio-Formats (bfconvert or bioformats2raw), or with QuPath."
OWN_SOFTWARE = "Export it as a tiled TIFF or SVS with the scanner's own software."
# By suffix: what the format is, and how to convert it.
UNSUPPORTED_FORMATS = {
    ".vsi": ("an Olympus VSI slide", BIO_FORMATS),
    ".isyntax": ("a Philips iSyntax slide", OWN_SOFTWARE),
    ".i2syntax": ("a Philips iSyntax slide", OWN_SOFTWARE),
    ".kfb": ("a KFBIO slide", OWN_SOFTWARE),
    ".sdpc": ("an SDPC slide", OWN_SOFTWARE),
    ".mdsx": ("a Motic slide", OWN_SOFTWARE),
}


def damaged(path: Path, cause: object) -> SlideError:
    return SlideError(f"{path.name} cannot be opened: it is damaged or incomplete ({cause}).")


def unsupported(path: Path, kind: str, advice: str = BIO_FORMATS) -> SlideError:
    return SlideError(f"{path.name} is {kind}, which is not supported. {advice}", "unsupported")


def not_rgb(path: Path, channels: int) -> RefusedError:
    return RefusedError(
        f"{path.name} is not an RGB image: it has {channels} channel{'s' * (channels != 1)}, like a fluorescence scan "
        "or a label mask. Only bright-field H&E slides can be graded. If it is one, export it as 8-bit RGB.",
        "not_he",
    )


@contextmanager
def blaming_damage(path: Path) -> Iterator[None]:
    """Libraries raise many kinds of error on a damaged header."""
    try:
        yield
    except PandaError:
        raise
    except Exception as error:
        raise damaged(path, error) from error
