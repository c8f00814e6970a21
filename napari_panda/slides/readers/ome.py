"""What OME-XML says of each image. OME-TIFF carries it, and so does bioformats2raw's OME-Zarr."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

from napari_panda.slides.source import MICRONS_PER, square_spacing

PRIMARIES = {"ff0000": 0, "red": 0, "r": 0, "00ff00": 1, "green": 1, "g": 1, "0000ff": 2, "blue": 2, "b": 2}


@dataclass(frozen=True)
class OmeImage:
    name: str = ""
    size: tuple[int, int] = (0, 0)
    mpp: float | None = None
    position: tuple[float, float] | None = None  # µm
    bits: int | None = None
    order: list[int] | None = None  # the channels of red, green and blue


def ome_images(xml: str | bytes | None) -> list[OmeImage]:
    """Nothing where the XML is absent or damaged, since the pixels can be read without it."""
    with suppress(ElementTree.ParseError, ValueError):
        images = ElementTree.fromstring(xml or "").iterfind("{*}Image")
        return [_described(image, pixels) for image in images if (pixels := image.find("{*}Pixels")) is not None]
    return []


def channel_order(*namings: Sequence[str]) -> list[int] | None:
    """From the channels' names or hexadecimal colours, if they are red, green and blue in some order."""
    for names in namings:
        colours = [PRIMARIES.get(name.strip().casefold(), -1) for name in names]
        if sorted(colours) == [0, 1, 2]:
            return [colours.index(colour) for colour in range(3)]
    return None


def _described(image: ElementTree.Element, pixels: ElementTree.Element) -> OmeImage:
    channels = pixels.findall("{*}Channel")
    colours = [f"{int(channel.get('Color', -1)) % 2**32 >> 8:06x}" for channel in channels]
    spacing = _lengths(pixels, "PhysicalSize")
    return OmeImage(
        name=image.get("Name", ""),
        size=(int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))),
        mpp=square_spacing(*spacing) if spacing else None,
        position=_lengths(pixels.find("{*}Plane"), "Position") or _lengths(image.find("{*}StageLabel"), ""),
        bits=int(pixels.get("SignificantBits", 0)) or None,
        order=channel_order([channel.get("Name", "") for channel in channels], colours),
    )


def _lengths(element: ElementTree.Element | None, prefix: str) -> tuple[float, float] | None:
    """The pair of attributes that end in X and Y, in µm."""
    stated = {} if element is None else element.attrib
    try:
        x, y = (float(stated[prefix + axis]) * MICRONS_PER[stated.get(f"{prefix}{axis}Unit", "µm")] for axis in "XY")
    except (KeyError, ValueError):
        return None
    return x, y
