"""The published files of PANDA's first-place team: where they are, their terms, and fetching them."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from napari_panda.errors import ModelError
from napari_panda.models.spec import SPEC_FILE
from napari_panda.models.zoo.catalogue import WINNER
from napari_panda.models.zoo.downloading import download

REPOSITORY = "kentaroy47/Kaggle-PANDA-1st-place-solution"
COMMIT = "216cb3ae6d1d723194a37a1c6970f70e01237e83"
ADDRESS = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/final_models"
B0_FILES = [
    f"efficientnet-b0famlabelsmodelsub_avgpool_tile36_imsize256_mixup_final_epoch20_fold{fold}.pth" for fold in range(5)
]
B1_FILES = [f"final_2_efficientnet-b1_kfold_{fold}_latest.pt" for fold in (1, 4, 5)]
BLOB_IDS = {
    B0_FILES[0]: "879844c698566d09a7147eee1c30db696f3e6a1c",
    B0_FILES[1]: "bc23a2b56ad02b9261de423ca204db4028179134",
    B0_FILES[2]: "ea5f52d36d7731b187a1dbef737fc270a3041528",
    B0_FILES[3]: "961fbdc4933f19e2911f47ce43224fc779152fee",
    B0_FILES[4]: "b26fc21f1d5cd11773d134f1e6fc04b0c7a6183d",
    B1_FILES[0]: "23ba88ed252b4986fb16a65846cf7cd24307b4e3",
    B1_FILES[1]: "29392a5d43429ea6a70759f939e343e73545b54d",
    B1_FILES[2]: "6f30914a88a6a03a7c25bfab5007b16e5b85725d",
}
PRIVATE_QWK, PUBLIC_QWK = 0.939, 0.894  # on the challenge's test sets, as its authors report
LICENCE = "CC BY-NC 4.0"
TERMS = (
    f"These weights are by the team that won the PANDA challenge (github.com/{REPOSITORY}). "
    f"Their licence is {LICENCE}: give the team credit, and make no commercial use of them "
    "(creativecommons.org/licenses/by-nc/4.0). They are eight files, under 400 MB in all."
)
LARGEST_FILE = 128 * 2**20


def blob_id(content: bytes) -> str:
    """Git's name for a file's content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_winner(source: str) -> bool:
    """Whether this names the model, or a folder of its published files."""
    folder = Path(source).expanduser()
    return source == WINNER or (not (folder / SPEC_FILE).exists() and any(_find(folder, name) for name in BLOB_IDS))


def fetch(name: str, folder: Path) -> Iterator[float]:
    """Yields the share that has arrived. A part of the file stays for the next try, and a wrong file does not."""
    path = folder / name
    if not (path.exists() and _is_published(path)):
        yield from download(f"{ADDRESS}/{name}", path, LARGEST_FILE)
        if not _is_published(path):
            path.unlink()
            raise ModelError(f"What arrived as {name} is not the published file. Nothing was installed. Try again.")


def read_checked(folder: Path, name: str) -> bytes:
    if not (path := _find(folder, name)):
        raise ModelError(f"{folder} lacks the file {name}.")
    if blob_id(content := _read(path)) != BLOB_IDS[name]:
        raise ModelError(f"{name} is incomplete, or is not the published file. Nothing was installed.")
    return content


def _is_published(path: Path) -> bool:
    return blob_id(_read(path)) == BLOB_IDS[path.name]


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(LARGEST_FILE)


def _find(folder: Path, name: str) -> Path | None:
    """In the folder itself, or where a clone of the repository has them."""
    return next(filter(Path.is_file, [folder / name, folder / "final_models" / name]), None)
