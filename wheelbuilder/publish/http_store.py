"""A static index as its users see it: over HTTP, read-only."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import requests

from wheelbuilder.base import files, web
from wheelbuilder.base.errors import BadInput, CouldNotRun


@dataclass(frozen=True)
class HttpStore:
    """See `Readable`."""

    url: str

    def read(self, key: str, *, follow: bool = True) -> bytes | None:
        """See `Readable`. A page is asked for as installers do, by its folder.

        Some servers redirect to PyPI for a project that they lack; `follow=False` stays with them.
        """
        content = bytearray()
        with self._get(key.removesuffix("index.html"), follow) as reply:
            for chunk in reply.iter_content(1 << 20) if reply else ():
                content += chunk
                if len(content) > files.MAX_JSON_BYTES:
                    raise BadInput(
                        f"{self.url}/{key} is too large for a page", "Check the address."
                    )
            return bytes(content) if reply else None

    def digest(self, key: str) -> tuple[str, int] | None:
        """See `Readable`."""
        hasher, size = hashlib.sha256(), 0
        with self._get(key) as reply:
            for chunk in reply.iter_content(1 << 20) if reply else ():
                hasher.update(chunk)
                size += len(chunk)
            return (hasher.hexdigest(), size) if reply else None

    @contextmanager
    def _get(self, key: str, follow: bool = True) -> Iterator[requests.Response | None]:
        url = f"{self.url}/{quote(key)}"
        try:
            with (
                web.session() as client,
                client.get(url, stream=True, timeout=web.TIMEOUT, allow_redirects=follow) as reply,
            ):
                # A bucket that may not be listed says 403 for what it lacks.
                if reply.status_code not in (403, 404, 410):
                    reply.raise_for_status()
                yield reply if reply.status_code == 200 else None
        except requests.RequestException as error:
            raise CouldNotRun(
                f"cannot get {url}: {web.describe(error)}", "Check the network and the address."
            ) from error
