"""Writing files so that a crash never leaves half of one, and tables so that text stays text."""

import csv
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_panda.text import printable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(target: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.parent / f".partial-{uuid.uuid4().hex[:12]}"
    scratch.mkdir()
    try:
        draft = scratch / target.name
        yield draft
        if draft.is_file() and durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        elif draft.is_dir() and target.is_dir():
            target.replace(scratch / ".old")
        try:
            draft.replace(target)
        except PermissionError as error:
            raise PermissionError(f"{target} cannot be replaced. Close any program that has it open.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_bytes(target: Path, content: bytes, shared: bool = False, durable: bool = True) -> None:
    """A `shared` file, and any folder made for it, is open to whoever may use the folder around them."""
    for folder in reversed([folder for folder in target.parents if not folder.exists()] if shared else []):
        folder.mkdir(exist_ok=True)
        open_to_colleagues(folder)
    with replacing(target, durable) as draft:
        draft.write_bytes(content)
        if shared:
            open_to_colleagues(draft, target.parent)


def write_text(target: Path, text: str, shared: bool = False, durable: bool = True) -> None:
    write_bytes(target, text.encode(errors="replace"), shared, durable)


def open_to_colleagues(path: Path, like: Path | None = None) -> None:
    """Give it the group and the permissions of the folder around it, whatever this user's umask. Others' files stay."""
    with suppress(OSError):
        folder, own = (like or path.parent).stat(), path.stat()
        if hasattr(os, "chown") and own.st_gid != folder.st_gid:
            with suppress(PermissionError):
                os.chown(path, -1, folder.st_gid)
        # Not the sticky bit, which would keep colleagues from replacing a review.
        wanted = folder.st_mode & (0o777 | stat.S_ISGID if path.is_dir() else 0o666)
        if path.stat().st_gid != folder.st_gid:  # its own group is to have no more than everyone
            wanted = wanted & ~0o070 | (wanted & 0o007) << 3
        if wanted & ~own.st_mode and not path.is_symlink():
            path.chmod(stat.S_IMODE(own.st_mode) | wanted)


def write_csv(target: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(target) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(cell: object) -> object:
    return "'" * cell.startswith(FORMULA_STARTS) + printable(cell) if isinstance(cell, str) else cell
