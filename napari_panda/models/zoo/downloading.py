"""Downloading one large file, resumably."""

import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

import certifi

from napari_panda.errors import ModelError

TIMEOUT_S = 30
CHUNK_BYTES = 2**19


def download(address: str, target: Path, max_bytes: int) -> Iterator[float]:
    """Yields the share that has arrived. It goes on from what `target` holds, and uses the system's proxy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    held = target.stat().st_size if target.exists() else 0
    request = urllib.request.Request(address, headers={"Range": f"bytes={held}-"} if held else {})
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_S, context=_trusted()) as response:
            held *= response.status == HTTPStatus.PARTIAL_CONTENT  # a server may send the whole file instead
            size = held + (response.length or max_bytes)
            with target.open("ab" if held else "wb") as file:
                while file.tell() < max_bytes and file.write(response.read(CHUNK_BYTES)):
                    yield min(1, file.tell() / size)
                if response.length and file.tell() < max_bytes:
                    raise ConnectionError("the connection broke off")
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()  # it holds the connection
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # nothing is left to fetch
        advice = "Try again, which goes on from here, or fetch the files by hand and add their folder."
        raise ModelError(f"{address} could not be downloaded ({error}). {advice}") from error


def _trusted() -> ssl.SSLContext:
    """The system's certificates, which an institution may add to, and certifi's, since some Pythons find none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
