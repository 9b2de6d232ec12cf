"""HTTP through requests, which reads the usual proxy, certificate and netrc settings."""

from functools import partial
from pathlib import Path
from typing import Any

import requests
from urllib3.exceptions import HTTPError

from wheelbuilder import __version__
from wheelbuilder.base import console, errors, threads, waiting
from wheelbuilder.base.errors import CouldNotRun

# Only a whole chunk shows as progress, so one must not take long on a slow line.
_CHUNK_BYTES = 1 << 16


class _Session(requests.Session):
    """Every request has the timeout, says when it is kept waiting, and can be interrupted."""

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        options["timeout"] = waiting.timeout()
        return waiting.call(_host(url), partial(super().request, method, url, *args, **options))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            return super().send(request, **options)
        except requests.RequestException:
            raise
        except ValueError as error:  # requests lets this through for a redirect's address
            cause = f"it leads to a malformed URL ({error})"
        # Raised out here it has no context, which `describe` would show in its place.
        raise requests.exceptions.InvalidURL(cause)


def _host(url: str) -> str:
    """The server's name and port, without credentials. The URL may be malformed."""
    return url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]


def session() -> requests.Session:
    """A session that says who is calling, and never waits for ever."""
    client = _Session()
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
    """Write a URL's bytes to a file, in one attempt.

    Raises NotThere or Refused where the server says so, and otherwise CouldNotRun. A failure may
    leave half a file.
    """
    remedy = "Check the network, the proxy settings and the address."
    # An archive served with Content-Encoding must reach the disk as it was hashed.
    headers = {"Accept-Encoding": "identity"}
    try:
        with session() as client:
            reply = client.get(url, headers=headers, stream=True)
            if not reply.ok:
                kind = errors.for_http_status(reply.status_code)
                raise kind(f"HTTP {reply.status_code}", remedy)
            _write_body(reply, destination)
    except requests.Timeout as error:
        raise waiting.stalled(_host(url)) from error
    except requests.RequestException as error:
        raise CouldNotRun(describe(error), remedy) from error


def _write_body(reply: requests.Response, destination: Path) -> None:
    length = reply.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() else None
    with destination.open("wb") as out, console.progress(destination.name, in_bytes=True) as update:

        def copy() -> None:
            try:
                for chunk in reply.raw.stream(_CHUNK_BYTES, decode_content=False):
                    threads.checkpoint()
                    out.write(chunk)
                    update(out.tell(), total)
            except HTTPError as error:
                # Reading the raw stream goes round requests, which would have wrapped this.
                raise requests.ConnectionError from error

        waiting.call(_host(reply.url), copy, out.tell)
