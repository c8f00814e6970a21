"""A DICOM slide is a series of files, one for each level, and a folder may hold several series."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SUFFIX = ".dcm"
WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def dicom_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == SUFFIX and path.is_file())


def slide_series(files: Iterable[Path]) -> list[list[Path]]:
    """The files of each slide, the largest first. A damaged file is a series of its own, so that it is reported."""
    import pydicom

    series = defaultdict(list)
    for path in sorted(files, key=lambda path: -path.stat().st_size):
        try:
            with warnings.catch_warnings(action="ignore"):  # about fields that break the standard
                header = pydicom.dcmread(path, "1 KB", True, specific_tags=["SOPClassUID", "SeriesInstanceUID"])
                if header.SOPClassUID == WHOLE_SLIDE_CLASS:
                    series[str(header.SeriesInstanceUID)].append(path)
        except Exception:  # pydicom raises many kinds on a damaged header
            series[str(path)].append(path)
    return sorted(series.values())


def series_of(path: Path) -> list[Path]:
    return next((files for files in slide_series(dicom_files(path.parent)) if path in files), [path])


def level_spacings(path: Path) -> dict[tuple[int, int], float]:
    """The µm per pixel that each file of a slide states, by its width and height."""
    import pydicom

    tags = ["TotalPixelMatrixColumns", "TotalPixelMatrixRows", "SharedFunctionalGroupsSequence"]
    spacings = {}
    for file in series_of(path):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # a label states none
            header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=tags)
            measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
            if (mpp := 1000 * float(measures.PixelSpacing[0])) > 0:
                spacings[header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows] = mpp
    return spacings
