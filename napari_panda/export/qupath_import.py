"""Reading annotations from QuPath's GeoJSON, whose coordinates are full-resolution pixels."""

import gzip
import json
import re
import uuid
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from napari_panda.errors import ReviewError
from napari_panda.export.geojson import PREDICTED_NAMES
from napari_panda.grading.measurement import Correction, Finding
from napari_panda.slides.slide import Slide
from napari_panda.tissue.outline import drawn_area

LARGEST_FILE = 100 * 2**20
_PREFIX = "(gleason)?(pattern|grade|score|gp|gs|g)?"
# Matched against a name without its case, spaces and punctuation other than "+".
CLASS_NAMES: dict[Finding, str] = {
    "3": rf"{_PREFIX}3(\+36?)?",
    "4": rf"{_PREFIX}4(\+48?)?",
    "5": rf"{_PREFIX}5(\+5(10)?)?",
    "benign": "benign.*|normal|stroma",
    "cribriform": rf"({_PREFIX}4(\+4)?)?crib.*",
    "intraductal": "intraductal.*|idcp?",
    "perineural": "perineural.*|pni",
    "excluded": "excluded?|ignore|art[ie]fact",
}
NOT_ANNOTATIONS = re.compile("(path)?(detection|cell|tile|tmacore)(object)?", re.IGNORECASE)
FAULTS = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile, zlib.error)


def read_geojson(path: Path, slide: Slide) -> tuple[dict[str, Correction], Counter[str]]:
    """The regions by id, and a count of what was left out, by cause.

    QuPath's objects nest, and their order in the file means nothing. So the largest come first, and lie lowest.
    """
    regions, skipped = {}, Counter[str]()
    canvas = shapely.box(0, 0, slide.width, slide.height)
    try:
        for feature in _features(json.loads(_contents(path))):
            name = _class_name(feature.get("properties") or {})
            if _is_detection(feature):
                skipped["cells and other detections"] += 1
            elif name.startswith(tuple(PREDICTED_NAMES.values())):
                skipped["the model's own"] += 1
            elif not (findings := _findings(name)):
                skipped[f"class “{name or 'none'}”"] += 1
            elif (outline := drawn_area(shapely.geometry.shape(feature["geometry"]))).is_empty:
                skipped["not an area"] += 1
            elif not outline.intersects(canvas):
                raise ValueError("it has regions outside this slide, so it must belong to another")
            else:
                for number, finding in enumerate(findings):
                    key = _key(None if number else feature.get("id"), outline, finding)
                    regions[key] = finding, shapely.transform(outline, lambda points: points * (slide.mpp or 1))
    except (*FAULTS, shapely.errors.ShapelyError) as error:
        raise ReviewError(
            f"{path.name} cannot be imported as QuPath's GeoJSON: {error}. Nothing was changed."
        ) from error
    # Of two with one outline, the cancer lies on top.
    return dict(
        sorted(regions.items(), key=lambda item: (-item[1][1].area, item[1][0] != "benign", item[1][0]))
    ), skipped


def _contents(path: Path) -> bytes:
    """QuPath can compress its export with gzip or zip."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            (name,) = archive.namelist()
            contents = archive.open(name).read(LARGEST_FILE + 1)
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            contents = file.read(LARGEST_FILE + 1)
    if len(contents) > LARGEST_FILE:
        raise ValueError(f"it is over {LARGEST_FILE >> 20} MB; export the annotations without detections")
    return contents


def _features(content: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a plain list, or a single feature."""
    for item in content if isinstance(content, list) else [content]:
        yield from item["features"] if item["type"] == "FeatureCollection" else [item]


def _is_detection(feature: dict[str, Any]) -> bool:
    """QuPath has kept an object's type in three places over its versions."""
    properties = feature.get("properties") or {}
    kinds = properties.get("objectType"), properties.get("object_type"), feature.get("id")
    return "nucleusGeometry" in feature or any(NOT_ANNOTATIONS.fullmatch(str(kind)) for kind in kinds)


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        return classification
    return classification.get("name") or ": ".join(classification.get("names", []))


def _findings(name: str) -> list[Finding]:
    """A derived class, such as "Tumor: Gleason 4", has several parts. Parts that conflict name nothing."""
    parts = [re.sub(r"[^\w+]|_", "", part.casefold()) for part in (name, *name.split(":"))]
    named = {finding for part in parts for finding, names in CLASS_NAMES.items() if re.fullmatch(names, part)}
    if "cribriform" in named:
        named.discard("4")
    classes = named - {"perineural"}
    if "excluded" in named or len(classes) > 1:
        return ["excluded"] if "excluded" in named else []
    return [*classes, *named - classes]


def _key(given: object, outline: shapely.Geometry, finding: str) -> str:
    """Importing a file again replaces its regions. Old QuPath gives every feature the same id."""
    try:
        return str(uuid.UUID(str(given)))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, finding + outline.wkt))
