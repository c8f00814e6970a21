"""Pictures of a slide for reports and galleries. They come from the scan itself, never from its label image."""

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from napari_panda.errors import SlideError
from napari_panda.export.heatmaps import FINDING_COLOURS, heatmaps_for
from napari_panda.grading.spots import SPOT_UM, Spot
from napari_panda.review.slide_review import SlideReview
from napari_panda.slides.slide import Slide

OPACITY = 0.45
MARGIN_UM = 200


def spot_picture(slide: Slide, spot: Spot, side: int) -> Image.Image:
    return _read(slide, spot.x - SPOT_UM / 2, spot.y - SPOT_UM / 2, side, side, SPOT_UM / side)


def overview_picture(review: SlideReview, side: int, with_prediction: bool) -> Image.Image:
    """The tissue with the heatmap, the drawn regions and the cores' numbers, turned to lie on its long side."""
    slide, result = review.slide, review.result
    if result is None:
        return _lying(Image.fromarray(slide.thumbnail(side)))
    left, top = result.tiles.bounds[:, :2].min(axis=0) - MARGIN_UM
    right, bottom = result.tiles.bounds[:, 2:].max(axis=0) + MARGIN_UM
    mpp = max(right - left, bottom - top) / side
    picture = _read(slide, left, top, round((right - left) / mpp), round((bottom - top) / mpp), mpp).convert("RGBA")
    regions = list(review.regions.values())
    if with_prediction:
        colours, grid = heatmaps_for(result.tiles)[0].paint(result.tiles, result.mask, regions)
        colours[..., 3] = colours[..., 3] * OPACITY
        box = (np.array([left, top, right, bottom]) - (grid.x, grid.y) * 2) / grid.cell_um
        picture.alpha_composite(Image.fromarray(colours).transform(picture.size, Image.Transform.EXTENT, tuple(box)))
    pen = ImageDraw.Draw(picture)
    for finding, outline in regions:
        for ring in shapely.get_rings(shapely.get_parts(outline)):
            points = ((shapely.get_coordinates(ring) - (left, top)) / mpp).ravel().tolist()
            pen.line(points, "black", 5, "curve")
            pen.line(points, FINDING_COLOURS[finding], 3, "curve")
    turned = _lying(picture)
    pen, font = ImageDraw.Draw(turned), ImageFont.load_default(side // 36)
    for number, core in enumerate(review.cores if len(review.cores) > 1 else [], 1):
        x, y = (np.array(core.axes[0].interpolate(0.05, normalized=True).coords[0]) - (left, top)) / mpp
        place = (x, y) if turned is picture else (y, picture.width - x)
        pen.text(place, str(number), "black", font, "mm", stroke_width=3, stroke_fill="white")
    return turned.convert("RGB")


def _lying(picture: Image.Image) -> Image.Image:
    return picture.transpose(Image.Transpose.ROTATE_90) if picture.height > picture.width else picture


def _read(slide: Slide, x: float, y: float, width: int, height: int, mpp: float) -> Image.Image:
    try:
        return Image.fromarray(slide.read(x, y, width, height, mpp))
    except SlideError:
        return Image.new("RGB", (width, height), "grey")
