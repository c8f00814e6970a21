"""The rows of grades.csv."""

from napari_panda.grading.result import Grading

PROBABILITY_COLUMNS = tuple(f"p_isup_{grade}" for grade in range(6))
GRADE_COLUMNS = ("image_id", "status", "isup_grade", "gleason_score", *PROBABILITY_COLUMNS, "message")
COLUMNS = (*GRADE_COLUMNS, "p_cancer", "expected_grade", "map_score", "tissue_mm2", "model", "model_version", "path")


def graded_row(result: Grading) -> dict[str, object]:
    return {
        "status": "graded",
        "isup_grade": result.isup,
        "gleason_score": result.gleason,
        **{name: round(value, 6) for name, value in zip(PROBABILITY_COLUMNS, result.distribution, strict=True)},
        "message": " ".join(result.notes),
        "p_cancer": round(result.cancer_probability, 6),
        "expected_grade": round(result.expected_grade, 4),
        "map_score": result.map_score,
        "tissue_mm2": round(float(result.tiles.area_mm2.sum()), 3),
        "model": result.provenance.model,
        "model_version": result.provenance.model_version,
    }
