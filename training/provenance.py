"""What a trained model says about its own data and licence."""

from collections import Counter
from collections.abc import Sequence

from napari_panda.models.spec import ModelSpec, TrainingData
from training.data.sources import LabelledSlide, Source, TileSet
from training.recipe import Card

PANDA_LABS = {"radboud", "karolinska"}
PANDA_LICENCE = "CC BY-NC-SA 4.0"
PANDA_CREDIT = "PANDA data: Radboud UMC and Karolinska Institutet (Bulten et al., Nature Medicine 2022)."
NO_LICENCE = "Not stated"


def describe_data(sources: Sequence[Source], card: Card, parent: ModelSpec | None) -> TrainingData:
    slides = [source for source in sources if isinstance(source, LabelledSlide)]
    images: Counter[str] = Counter()
    for source in sources:
        if isinstance(source, TileSet) and not source.region:
            images[source.lab] += len(source.paths)
    sentences = []
    if slides:
        grades = Counter(slide.label.isup for slide in slides)
        labs = _listed(Counter(slide.lab or "unnamed lab" for slide in slides))
        by_grade = ", ".join(str(grades[grade]) for grade in range(6))
        sentences.append(f"{len(slides):,} slides ({labs}), of which ISUP 0 to 5: {by_grade}.")
    if images:
        sentences.append(f"{images.total():,} labelled images ({_listed(images)}).")
    if drawn := {source.fingerprint for source in sources if isinstance(source, TileSet) and source.region}:
        sentences.append(f"Regions drawn on {len(drawn):,} slides.")
    sentences += [card.data, PANDA_CREDIT if _from_panda(sources) else ""]
    if parent:
        sentences.append(f"Started from the model {parent.name}, which learned from: {parent.data.description}")
    fingerprints = {source.fingerprint for source in sources if source.fingerprint}
    fingerprints |= set(parent.data.fingerprints if parent else ())
    return TrainingData(description=" ".join(filter(None, sentences)), fingerprints=tuple(sorted(fingerprints)))


def licence_of(sources: Sequence[Source], card: Card, parent: ModelSpec | None) -> str:
    """PANDA's terms, and those of a parent model, pass to what is trained from them."""
    inherited = [PANDA_LICENCE if _from_panda(sources) else NO_LICENCE, parent.licence if parent else NO_LICENCE]
    return card.licence or joint_licence(inherited)


def joint_licence(licences: Sequence[str]) -> str:
    return " and ".join(name for name in dict.fromkeys(licences) if name != NO_LICENCE) or NO_LICENCE


def _from_panda(sources: Sequence[Source]) -> bool:
    return any(source.lab.casefold() in PANDA_LABS for source in sources)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
