"""The Qt binding is an extra, so it may be missing."""

from napari_panda.errors import PandaError


def require_qt() -> None:
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        raise PandaError(
            f'The viewer needs Qt ({error}). Install it from the project\'s folder with: pip install ".[pyqt5]"'
        ) from error
