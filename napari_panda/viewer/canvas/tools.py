"""What a stroke on the slide does."""

import shapely

from napari_panda.export.wording import FINDINGS
from napari_panda.review.entries import Roi, Ruler
from napari_panda.review.slide_review import SlideReview
from napari_panda.tissue.cores import split_core
from napari_panda.tissue.outline import drawn_area
from napari_panda.viewer.state.session import Session

Point = tuple[float, float]
TOOLS = {  # each one's label and hint
    "benign": ("Benign", "Drag around benign tissue."),
    "3": ("Pattern 3", "Drag around pattern 3."),
    "4": ("Pattern 4", "Drag around pattern 4."),
    "5": ("Pattern 5", "Drag around pattern 5."),
    "cribriform": ("Cribriform", "Drag around it. It counts as pattern 4."),
    "intraductal": ("Intraductal", "Drag around it. It counts as pattern 4 only beside invasive cancer."),
    "perineural": ("Perineural", "Drag around it. It changes no pattern."),
    "excluded": ("Excluded", "Drag around what should not be measured."),
    "erase": ("Erase", "Click a drawing to remove it."),
    "roi": ("Grade region", "Drag around a region, then click Grade."),
    "ruler": ("Ruler (R)", "Drag from one point to another."),
    "split": ("Split", "Drag a line across a core, or between its pieces."),
}
STRAIGHT_TOOLS = ("ruler", "split", "erase")
SLIP_PX = 4  # a shorter drag is a click


def apply_tool(session: Session, points: list[Point], pixel_um: float) -> None:
    tool, state, start, end = session.tool, session.state, points[0], points[-1]
    if state is None:
        return
    if tool == "erase":
        session.edit(lambda review: _erase(review, shapely.Point(end), 2 * SLIP_PX * pixel_um))
    elif tool in STRAIGHT_TOOLS:
        if (line := shapely.LineString([start, end])).length > SLIP_PX * pixel_um:
            session.tool = None
            session.edit(
                lambda review: review.add_shape(Ruler, line) if tool == "ruler" else _split(review, start, end)
            )
    elif len(points) > 2:
        area = drawn_area(shapely.Polygon(points).simplify(pixel_um / 2))
        if area.area > (SLIP_PX * pixel_um) ** 2:
            if tool in FINDINGS:
                session.edit(lambda review: review.add_region(tool, area, session.reviewer))  # type: ignore[arg-type]
            else:
                session.tool = None
                session.edit(lambda review: setattr(state, "roi", review.add_shape(Roi, area)))
                session.roi_drawn.emit()


def _erase(review: SlideReview, point: shapely.Point, reach: float) -> None:
    """The smallest drawing there, so that one inside another can be reached."""
    shapes = {key: outline for key, (_, outline) in review.regions.items()} | review.shapes(Roi) | review.shapes(Ruler)
    if near := [key for key, shape in shapes.items() if shape.distance(point) <= reach]:
        review.erase(min(near, key=lambda key: shapes[key].area))


def _split(review: SlideReview, start: Point, end: Point) -> None:
    cores = [part for core in review.cores for part in split_core(core, start, end)]
    if len(cores) > len(review.cores):
        review.set_cores(cores)
