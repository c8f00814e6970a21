"""A model's card, in Markdown."""

import re

from napari_panda.models.spec import ModelSpec


def model_card(spec: ModelSpec) -> str:
    kinds = dict.fromkeys(
        f"{network.encoder.architecture} on {'mosaics' if network.tiling.is_mosaic else 'bags'} "
        f"of {network.tiling.tile_px} px tiles at {network.tiling.mpp:g} µm/px"
        for network in (member.network for member in spec.members)
    )
    rows = [
        f"| {figure.name} | {figure.value:.3f} | {'{:.3f}–{:.3f}'.format(*figure.interval) if figure.interval else ''} "
        f"| {_plain(figure.measured_on)} |"
        for figure in spec.figures
    ]
    calibration = spec.calibration
    cancer_from = f"a probability of {calibration.operating_point:.3g}"
    if calibration.decoding == "rounded_mean":
        cancer_from = "a mean grade of 0.5, and the grade is that mean, rounded"
    benign = "never called, since no threshold for ruling cancer out was fitted. That needs 49 held-out cancers"
    if calibration.rule_out is not None:
        benign = f"called where cancer has a probability under {calibration.rule_out:.3g}, on whole, familiar tissue"
    lines = [
        f"# {_plain(spec.name)}",
        f"{_plain(spec.description)} Research use, not for diagnosis.".strip(),
        f"- Validation: {_plain(spec.validation)}\n"
        f"- Members: {len(spec.members)} ({'; '.join(kinds)})\n"
        f"- Accepts: H&E prostate needle biopsies at {spec.coarsest_mpp:g} µm/px or finer\n"
        f"- Calibration: {_plain(calibration.fitted_on) or 'none'}\n"
        f"- Operating point: cancer is called from {cancer_from}\n"
        f"- Benign: {benign}\n"
        f"- Licence: {_plain(spec.licence)}",
        "## Data",
        _plain(spec.data.description),
        "## Held-out figures",
        "\n".join(["| Figure | Value | 95% interval | Measured on |", "|---|---|---|---|", *rows]) if rows else "None.",
    ]
    if spec.weaknesses:
        lines += ["## Weaknesses", "\n".join(f"- {_plain(weakness)}" for weakness in spec.weaknesses)]
    return "\n\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"([\\`*<>\[\]|])", r"\\\1", " ".join(text.split()))
