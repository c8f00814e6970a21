"""Where the synthetic sample slide is."""

from pathlib import Path

from napari_panda.slides.finding import slide_name


def sample_path() -> Path:
    """The synthetic biopsy: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    inside = package / "sample_data"
    return (inside if inside.exists() else package.parent / "sample_data") / "synthetic_biopsy.tiff"


def slide_title(path: Path) -> str:
    return "Synthetic prostate biopsy" if path == sample_path() else slide_name(path)
