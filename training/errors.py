"""The training package's own error."""

from napari_panda.errors import PandaError


class TrainingError(PandaError):
    """A recipe, a data set or a run cannot be used as given."""
