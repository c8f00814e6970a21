"""The output folder of `napari-panda grade`: a store of outcomes, and each slide's exports and table row."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_panda.batch.job import Delivery, Job
from napari_panda.errors import PandaError
from napari_panda.files import write_csv, write_text
from napari_panda.results.store import ResultStore
from napari_panda.results.table import COLUMNS, GRADE_COLUMNS, outcome_row
from napari_panda.results.version_1 import read_version_1, version_1_id
from napari_panda.review.out_folders import STORE, TABLE
from napari_panda.review.review_store import keep_results
from napari_panda.slides.finding import image_ids, slide_name

Row = dict[str, Any]
SUFFIXES = (".geojson", ".html")  # of the files that a slide's JSON marks as ours
BOOKKEEPING = ("made_from", "typed_mpp", "files", "replaced")
LONGEST_NAME_BYTES = 200
ADVICE: dict[str | None, str] = {
    "unknown_spacing": "Use --default-mpp, which leaves the other slides' spacings as they are.",
    "not_a_biopsy": "If it is one, use --specimen biopsy.",
}
REPLACED = "Another slide has since taken this path."


class OutFolder:
    """Only one may be open on a folder at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, ResultStore(folder / STORE)
        self.rows: dict[str, Row] = {}
        for path in sorted(folder.rglob("*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):  # not one of ours
                self._read(path)

    def name(self, paths: Sequence[Path]) -> list[str]:
        """Each path's image id. An id stays with its slide, even while that slide is away."""
        taken = {Path(row["path"], name if row["replaced"] else ""): name for name, row in self.rows.items()}
        ids = image_ids(list(paths), taken)
        self._refuse_to_replace_others([name for name in ids if name not in self.rows])
        return ids

    def is_complete(self, image_id: str) -> bool:
        return all(self._file(image_id, suffix).exists() for suffix in self.rows[image_id]["files"])

    def keep(self, job: Job, delivery: Delivery) -> str | None:
        """Returns the slide's image id, or None if its earlier row stands because this try came to nothing lasting."""
        outcome, name = delivery.outcome, job.image_id
        if (earlier := self.rows.get(name)) is None:
            name = self._id_before_moving(job, delivery) or name
        elif not outcome.is_lasting and is_lasting(earlier):
            return None
        elif earlier["files"] and earlier["fingerprint"] not in delivery.fingerprints:
            self._set_aside(name, arrived=outcome.key.slide)
        record = delivery.header | outcome_row(outcome, ADVICE.get(outcome.reason, ""))
        record |= {"image_id": name, "path": str(job.path), "made_from": job.made_from}
        record |= {"typed_mpp": delivery.typed_mpp, "files": list(delivery.files)}
        if "result" in record:
            record["result"] |= {"opinion": record.pop("prediction"), "notes": outcome.notes}
        if outcome.is_lasting:
            self.store.save(outcome, delivery.packed)
            keep_results([self.store.file_of(outcome)])
            record["arrays"] = self.store.file_of(outcome).relative_to(self.folder).as_posix()
        self._write(record, delivery.files)
        return name

    def write_table(self, last: Sequence[str]) -> None:
        """Earlier slides first, and then these in their order, however they finished."""
        place = {name: number for number, name in enumerate(last)}
        write_csv(self.folder / TABLE, COLUMNS, sorted(self.rows.values(), key=lambda r: place.get(r["image_id"], -1)))

    def _read(self, path: Path) -> None:
        record = json.loads(path.read_bytes())
        if self._file(record["image_id"], ".json") == path and record["status"] and record["path"]:
            self.rows[record["image_id"]] = _row(record)
            if record["format_version"] == 1 and "result" in record:
                stored = {file.stem for file in self.store.files(record["fingerprint"])}
                if f"slide-{version_1_id(path)}" not in stored and (outcome := read_version_1(path)):
                    self.store.save(outcome)
                    keep_results([self.store.file_of(outcome)])

    def _write(self, record: Row, files: dict[str, str]) -> None:
        """In an order that a kill may cut anywhere: no file ever describes another result than the JSON's."""
        name = record["image_id"]
        for suffix in SUFFIXES:
            self._file(name, suffix).unlink(missing_ok=True)
        write_text(self._file(name, ".json"), json.dumps(record))
        self.rows[name] = _row(record)
        for suffix, text in files.items():
            write_text(self._file(name, suffix), text)

    def _id_before_moving(self, job: Job, delivery: Delivery) -> str | None:
        for name, row in self.rows.items():
            if row["fingerprint"] in delivery.fingerprints and not row["replaced"]:
                before = Path(row["path"])
                if slide_name(before) == slide_name(job.path) and not before.exists():
                    return name
        return None

    def _set_aside(self, name: str, arrived: str) -> None:
        """Another slide now lies at this row's path. The row stays, under an id that tells the two apart."""
        record = json.loads(self._file(name, ".json").read_bytes())
        files = {suffix: self._file(name, suffix) for suffix in record["files"]}
        record |= {"image_id": f"{name}~{record['fingerprint'][:8]}", "replaced": True}
        record["message"] = f"{REPLACED} {record['message']}".strip()
        self._write(record, {suffix: path.read_text("utf-8") for suffix, path in files.items() if path.exists()})
        if self.rows.pop(returned := f"{name}~{arrived[:8]}", None):
            for suffix in (*SUFFIXES, ".json"):
                self._file(returned, suffix).unlink(missing_ok=True)

    def _file(self, image_id: str, suffix: str) -> Path:
        """A name too long for a file is cut, and told from others by a hash."""
        folders, _, name = image_id.rpartition("/")
        if len(whole := name.encode()) > LONGEST_NAME_BYTES:
            name = f"{whole[: LONGEST_NAME_BYTES - 9].decode(errors='ignore')}-{hashlib.sha256(whole).hexdigest()[:8]}"
        return self.folder / folders / f"{name}{suffix}"

    def _refuse_to_replace_others(self, new_ids: list[str]) -> None:
        """Such as a slide's annotations from QuPath, or a table of labels."""
        others = [path for name in new_ids for end in (".json", *SUFFIXES) if (path := self._file(name, end)).exists()]
        if (table := self.folder / TABLE).exists() and not table.read_bytes().startswith(
            ",".join(GRADE_COLUMNS).encode()
        ):
            others.append(table)
        if others:
            raise PandaError(
                f"{others[0]} is damaged, or not a result of this command, and would be replaced. "
                "Move it, or choose another --out."
            )


def _row(record: Row) -> Row:
    return {name: record.get(name) for name in (*COLUMNS, *BOOKKEEPING)}


def is_lasting(row: Row) -> bool:
    return row["status"] != "failed" and row["reason"] != "damaged"
