"""One-page reports as self-contained HTML. The markup keeps to what Qt can also lay out, for the PDF."""

import base64
import io
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from typing import Any

import jinja2
from PIL import Image, ImageDraw

from napari_panda.export import wording
from napari_panda.export.heatmaps import FINDING_COLOURS, GREY
from napari_panda.export.pictures import overview_picture, spot_picture
from napari_panda.grading.spots import suspicious_spots
from napari_panda.review.entries import VERDICTS
from napari_panda.review.reviewer import Reviewer
from napari_panda.review.slide_review import SlideReview
from napari_panda.review.worklist import Summary, summarise, summarise_case
from napari_panda.sample import slide_title

BAR, CHOSEN_BAR, TRACK = "#9aa3b0", "#1f6fd0", "#e8e8e8"
ANYONE = Reviewer("")


def slide_report(review: SlideReview, reviewer: Reviewer = ANYONE) -> str:
    """A blind reviewer's report holds no prediction until they have signed."""
    return _render("slide.html", slide=_view(review, reviewer, overview=(700, 250), spots=5))


def case_report(name: str, reviews: Iterable[SlideReview | Summary], reviewer: Reviewer = ANYONE) -> str:
    """A Summary stands for a slide that cannot be opened."""
    slides: list[dict[str, Any]] = [
        _view(one, reviewer, overview=(170, 50), spots=1)
        if isinstance(one, SlideReview)
        else {"title": slide_title(one.path), "summary": one, "model": None, "overview": None, "notes": ()}
        for one in reviews
    ]
    case = summarise_case([slide["summary"] for slide in slides])
    models = dict.fromkeys(slide["model"] for slide in slides if slide["model"])
    return _render("case.html", name=name, slides=slides, case=case, models=models)


def _view(review: SlideReview, reviewer: Reviewer, overview: tuple[int, int], spots: int) -> dict[str, Any]:
    summary = summarise(review).seen_by(reviewer)
    result = None if summary.hidden else review.result
    measured = review.measurement if result else None
    if result and reviewer is not ANYONE:
        reviewer.note_seen(summary.fingerprint)
    picture = overview_picture(review, 2 * overview[0], result is not None)
    scale = min(overview[0] / picture.width, overview[1] / picture.height)
    source = result.provenance if result else None
    return {
        "title": slide_title(review.slide.path),
        "mpp": review.slide.mpp,
        "summary": summary,
        "result": result,
        "notes": summary.outcome.notes if summary.outcome else (),
        "measured": measured,
        "corrected": sorted({finding for finding, _ in review.regions.values()}),
        "overview": {
            "src": _uri(picture),
            "width": round(picture.width * scale),
            "height": round(picture.height * scale),
        },
        "cores": [
            (core, sizes, review.core_answer(core))
            for core, sizes in zip(review.cores, measured.cores if measured else [], strict=False)
        ],
        "spots": [
            {"src": _uri(spot_picture(review.slide, spot, 280)), "cancer": wording.percent(spot.tile.cancer[0])}
            for spot in (suspicious_spots(result.tiles, spots) if result else [])
        ],
        "model": source and f"{wording.model_line(source)} Version {source.model_version}.",
    }


def _bar(share: float, chosen: bool) -> str:
    picture = Image.new("RGB", (200, 4), TRACK)
    picture.paste(CHOSEN_BAR if chosen else BAR, (0, 0, round(200 * share), 4))
    return _uri(picture, "PNG")


def _columns(distribution: tuple[float, ...], chosen: int) -> str:
    picture = Image.new("RGB", (180, 80), "white")
    for grade, share in enumerate(distribution):
        box = (30 * grade + 3, 78 - round(78 * share), 30 * grade + 27, 80)
        ImageDraw.Draw(picture).rectangle(box, CHOSEN_BAR if grade == chosen else BAR)
    return _uri(picture, "PNG")


def _uri(picture: Image.Image, kind: str = "JPEG") -> str:
    picture.save(content := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"


def _render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader("napari_panda.export")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    colours = FINDING_COLOURS | {"check": GREY}
    swatches = {name: "#{:02x}{:02x}{:02x}".format(*colour) for name, colour in colours.items()}
    shared = {"words": wording, "verdicts": VERDICTS, "bar": _bar, "columns": _columns, "swatches": swatches}
    made = f"napari-panda {version('napari-panda')}, {datetime.now():%Y-%m-%d %H:%M}"
    return environment.get_template(template).render(**shared, **values, made=made)
