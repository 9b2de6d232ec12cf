"""HTTP through requests, which reads the usual proxy, certificate and netrc settings."""

from pathlib import Path

import requests
from urllib3.exceptions import HTTPError

from wheelbuilder import __version__
from wheelbuilder.base import console, errors
from wheelbuilder.base.errors import CouldNotRun

TIMEOUT = (15, 120)
"""Seconds to connect, and to wait for the next byte."""

_CHUNK_BYTES = 1 << 20


def session() -> requests.Session:
    """A session that says who is calling."""
    client = requests.Session()
    client.headers["User-Agent"] = f"wheelbuilder/{__version__}"
    return client


def describe(error: BaseException) -> str:
    """The root cause of a failed request, without the layers that wrap it."""
    inner: BaseException | None = error
    while inner is not None:
        error = inner
        inner = error.__cause__ or error.__context__
    return str(error) or type(error).__name__


def save(url: str, destination: Path) -> None:
    """Write a URL's bytes to a file, in one attempt."""
    remedy = "Check the network, the proxy settings and the address."
    # An archive served with Content-Encoding must reach the disk as it was hashed.
    headers = {"Accept-Encoding": "identity"}
    try:
        with session() as client:
            reply = client.get(url, headers=headers, stream=True, timeout=TIMEOUT)
            if not reply.ok:
                kind = errors.for_http_status(reply.status_code)
                raise kind(f"HTTP {reply.status_code}", remedy)
            _write_body(reply, destination)
    except requests.RequestException as error:
        raise CouldNotRun(describe(error), remedy) from error


def _write_body(reply: requests.Response, destination: Path) -> None:
    length = reply.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() else None
    with destination.open("wb") as out, console.progress(destination.name, in_bytes=True) as update:
        try:
            for chunk in reply.raw.stream(_CHUNK_BYTES, decode_content=False):
                out.write(chunk)
                update(out.tell(), total)
        except HTTPError as error:
            # Reading the raw stream goes round requests, which would have wrapped this.
            raise requests.ConnectionError from error
