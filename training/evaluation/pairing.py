"""Matching the slides of two tables."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from napari_panda.errors import PandaError
from napari_panda.tables.cells import quoted, without_slide_suffix
from training.tables import Label, Prediction

Value = TypeVar("Value")


class EvaluationError(PandaError):
    """The tables are readable, but leave nothing to measure."""


def by_label_id(labels: Sequence[Label], values: Mapping[str, Value]) -> dict[str, Value]:
    """The values that have a label, under its id. "a.tiff" matches "a" where no other slide could be meant."""
    label_ids = [label.image_id for label in labels]
    ours, theirs = _by_unique_stem(label_ids), _by_unique_stem(values)
    aliases = {ours[stem]: theirs[stem] for stem in ours.keys() & theirs.keys() if stem in (ours[stem], theirs[stem])}
    return {image_id: values[key] for image_id in label_ids if (key := aliases.get(image_id, image_id)) in values}


def predictions_by_label_id(labels: Sequence[Label], predictions: Sequence[Prediction]) -> dict[str, Prediction]:
    return by_label_id(labels, {prediction.image_id: prediction for prediction in predictions})


def pair(labels: Sequence[Label], predictions: Sequence[Prediction]) -> list[tuple[Label, Prediction]]:
    """Each labelled slide that has a prediction, in the order of the labels."""
    matched = predictions_by_label_id(labels, predictions)
    if not matched:
        raise EvaluationError(
            f"The labels and the predictions have no slide in common. The labels have {_examples(labels)}; "
            f"the predictions have {_examples(predictions)}. Write the ids the same way in both."
        )
    return [(label, matched[label.image_id]) for label in labels if label.image_id in matched]


def _by_unique_stem(image_ids: Collection[str]) -> dict[str, str]:
    stems = [without_slide_suffix(image_id) for image_id in image_ids]
    counts = Counter(stems)
    return {stem: image_id for stem, image_id in zip(stems, image_ids, strict=True) if counts[stem] == 1}


def _examples(slides: Iterable[Label | Prediction]) -> str:
    image_ids = [quoted(slide.image_id) for slide in slides][:3]
    return f"ids such as {', '.join(image_ids)}" if image_ids else "no slides"
