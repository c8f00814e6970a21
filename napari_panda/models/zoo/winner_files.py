"""The published files of PANDA's first-place team: where they are, their terms, and fetching them."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from napari_panda.errors import ModelError
from napari_panda.models.spec import SPEC_FILE
from napari_panda.models.zoo.catalogue import WINNER

REPOSITORY = "kentaroy47/Kaggle-PANDA-1st-place-solution"
COMMIT = "216cb3ae6d1d723194a37a1c6970f70e01237e83"
ADDRESS = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/final_models"
FILE_NAME = "efficientnet-b0famlabelsmodelsub_avgpool_tile36_imsize256_mixup_final_epoch20_fold{}.pth"
BLOB_IDS = [
    "879844c698566d09a7147eee1c30db696f3e6a1c",
    "bc23a2b56ad02b9261de423ca204db4028179134",
    "ea5f52d36d7731b187a1dbef737fc270a3041528",
    "961fbdc4933f19e2911f47ce43224fc779152fee",
    "b26fc21f1d5cd11773d134f1e6fc04b0c7a6183d",
]
LICENCE = "CC BY-NC 4.0"
TERMS = (
    f"These weights are by the team that won the PANDA challenge (github.com/{REPOSITORY}). "
    f"Their licence is {LICENCE}: give the team credit, and make no commercial use of them "
    "(creativecommons.org/licenses/by-nc/4.0). They are five files, about 80 MB in all."
)
LARGEST_FILE = 64 * 2**20
TIMEOUT_S = 30


def blob_id(content: bytes) -> str:
    """Git's name for a file's content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_winner(source: str) -> bool:
    """Whether this names the model, or a folder of its published files."""
    folder = Path(source).expanduser()
    return source == WINNER or (not (folder / SPEC_FILE).exists() and any(_find(folder, "*")))


def download(fold: int, target: Path) -> Iterator[float]:
    """Yields the share that has arrived."""
    address = f"{ADDRESS}/{FILE_NAME.format(fold)}"
    try:
        with urllib.request.urlopen(address, timeout=TIMEOUT_S) as response, target.open("wb") as file:
            size = response.length or LARGEST_FILE
            while file.tell() < LARGEST_FILE and file.write(response.read(2**19)):
                yield min(1, file.tell() / size)
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()  # it holds the connection
        advice = "Try again, or fetch the five files by hand and add their folder."
        raise ModelError(f"{address} could not be downloaded ({error}). {advice}") from error


def read_checked(folder: Path, fold: int) -> bytes:
    if not (path := next(_find(folder, str(fold)), None)):
        raise ModelError(f"{folder} lacks the file {FILE_NAME.format(fold)}.")
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE)
    if blob_id(content) != BLOB_IDS[fold]:
        raise ModelError(f"{path.name} is incomplete, or is not the published file. Nothing was installed.")
    return content


def _find(folder: Path, fold: str) -> Iterator[Path]:
    """In the folder itself, or where a clone of the repository has them."""
    for place in (folder, folder / "final_models"):
        yield from place.glob(FILE_NAME.format(fold))
