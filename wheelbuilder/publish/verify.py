"""Follow and hash every link of a static index, as an installer would meet them."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.publish import catalog, pages
from wheelbuilder.publish import channel as channels
from wheelbuilder.publish.store import Readable
from wheelbuilder.reports.findings import Finding, Rule, Severity

_REDO = "Run the interrupted command again, or `wheelbuilder index adopt`."
DEAD = Rule("index-dead-link", Severity.ERROR, "Restore the file from a copy of the same bytes.")
HASH = Rule(
    "index-hash", Severity.ERROR, "Restore the published bytes: users have locked their hash."
)
LINK = Rule("index-link", Severity.ERROR, _REDO)
BEHIND = Rule("index-page-behind", Severity.WARNING, _REDO)


def resolve(folder: str, href: str) -> str | None:
    """The key that a relative link leads to; None if it leaves the index."""
    try:
        link = urlsplit(href)
    except ValueError:
        return None
    key = posixpath.normpath(posixpath.join(folder, unquote(link.path)))
    return None if link.scheme or link.netloc or key.startswith(("/", "..")) or "\0" in key else key


@dataclass
class Verifier:
    """`digests` has what was found at each key; every file is read once."""

    store: Readable
    digests: dict[str, tuple[str, int] | None] = field(default_factory=dict)

    def channels(self) -> list[str]:
        """A root's channels; or, where the address is itself a channel, that one."""
        if found := channels.names(self.store, channels.CHANNELS):
            return found
        if self.store.read("index.html") is None:
            raise BadInput(
                "there is no index at that address", "Give the ROOT that was published to."
            )
        return [""]

    def channel(self, name: str) -> Iterator[Finding]:
        """Everything wrong below one channel's page."""
        page = posixpath.join(name, "index.html")
        if (content := self.store.read(page)) is None:
            yield DEAD.found(page, "the channel's page is missing")
            return
        for anchor in pages.anchors(content):
            if folder := resolve(name, anchor["href"]):
                yield from self._project(folder)
            else:
                yield LINK.found(page, f"{anchor['href']} leads out of the index")

    def _project(self, folder: str) -> Iterator[Finding]:
        page = f"{folder}/index.html"
        if (content := self.store.read(page)) is None:
            yield DEAD.found(page, "the project's page is missing")
            return
        anchors = pages.anchors(content)
        for anchor in anchors:
            yield from self._anchor(folder, anchor)
        linked = {posixpath.basename(resolve(folder, anchor["href"]) or "") for anchor in anchors}
        yield from self._json_page(folder)
        yield from self._catalog(folder, linked)

    def _anchor(self, folder: str, anchor: dict[str, str]) -> Iterator[Finding]:
        path, _, fragment = anchor["href"].partition("#")
        if (key := resolve(folder, path)) is None:
            yield LINK.found(f"{folder}/index.html", f"{path} leads out of the index")
            return
        if "+" in path:
            yield LINK.found(key, "its link has a bare +, which S3 reads as a space")
        if key.endswith(channels.DISTRIBUTIONS) and not fragment.startswith("sha256="):
            yield LINK.found(key, "its link has no sha256")
        yield from self._file(key, fragment)
        if metadata := anchor.get("data-core-metadata"):
            yield from self._file(key + pages.METADATA, metadata)

    def _json_page(self, folder: str) -> Iterator[Finding]:
        page = f"{folder}/index.json"
        try:
            for item in files.parse_json(self.store.read(page) or b'{"files": []}', page)["files"]:
                key = resolve(folder, item["url"]) or ""
                yield from self._file(key, f"sha256={item['hashes']['sha256']}", item["size"])
        except (BadInput, KeyError, TypeError, AttributeError) as error:
            yield LINK.found(page, f"is not a Simple API page: {error}")

    def _catalog(self, folder: str, linked: set[str]) -> Iterator[Finding]:
        key = f"{folder}/{catalog.FILE}"
        content = self.store.read(key)
        for entry in catalog.parse(content, key).listed if content else ():
            if entry.filename not in linked:
                yield BEHIND.found(entry.key, "is in the catalog but not yet on the page")
            elif posixpath.dirname(entry.key).endswith(folder):
                for suffix, sha256 in entry.extras.items():
                    yield from self._file(f"{folder}/{entry.filename}{suffix}", f"sha256={sha256}")

    def _file(self, key: str, claim: str, size: int | None = None) -> Iterator[Finding]:
        if key not in self.digests:
            self.digests[key] = self.store.digest(key)
        if (found := self.digests[key]) is None:
            yield DEAD.found(key, "is linked to, but is not there")
        elif claim.startswith("sha256=") and claim.lower() != f"sha256={found[0]}":
            yield HASH.found(key, f"has sha256 {found[0]}, not the published {claim[7:]}")
        elif size not in (None, found[1]):
            yield HASH.found(key, f"has {found[1]} bytes, not the published {size}")
