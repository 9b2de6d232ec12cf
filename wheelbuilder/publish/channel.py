"""One channel of a static index, changed so that no reader and no other writer is harmed.

Files go up first, then the catalog, then the pages. Each step can be repeated, so running an
interrupted command again finishes it.
"""

import posixpath
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun
from wheelbuilder.pins.versions import rocm_in, rocm_series
from wheelbuilder.publish import catalog, pages
from wheelbuilder.publish.catalog import Catalog, Entry
from wheelbuilder.publish.store import Readable, Store

FORMAT = 1
CHANNELS, PROJECTS = "channels.json", "channel.json"
DISTRIBUTIONS = (".whl", ".tar.gz", ".zip")
_SEGMENT = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_ATTEMPTS = 100


@dataclass(frozen=True)
class Upload:
    """A file to add. `extras` go beside it, under its name plus their suffix."""

    project: str
    entry: Entry
    path: Path
    extras: Mapping[str, Path]


def names(store: Readable, key: str) -> list[str]:
    """The channels of a root, or the projects of a channel."""
    return _names(store.read(key), key)


@dataclass(frozen=True)
class Channel:
    """`ROOT/name/` is what `pip install --index-url` takes."""

    store: Store
    name: str
    _seen: dict[str, tuple[bytes, Catalog]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        reserved = self.name.endswith((".json", ".html", *DISTRIBUTIONS)) or re.search(
            r"\.(json|html)/", self.name
        )
        if reserved or not re.fullmatch(rf"{_SEGMENT}(/{_SEGMENT}){{0,4}}", self.name):
            raise BadInput(
                f"{self.name!r} is not a channel name",
                "Use up to five parts of letters, digits and . _ -, as in nightly/rocm6.4.",
            )

    def projects(self) -> list[str]:
        """Its projects' names."""
        return names(self.store, f"{self.name}/{PROJECTS}")

    def catalog(self, project: str) -> Catalog:
        """A project's catalog; empty if it has none."""
        key = self._catalog_key(project)
        content = self.store.read(key)
        return Catalog(project) if content is None else self._parsed(key, content)

    def check(self, project: str, entries: Sequence[Entry]) -> dict[str, Entry]:
        """Raise for what may not be added; return the entries that the project has already."""
        existing = self.catalog(project)
        if not existing.revision:
            self._check_unclaimed(project)
        wanted = rocm_in(self.name)
        for entry in entries:
            if wanted and entry.rocm and rocm_series(entry.rocm) != rocm_series(wanted):
                raise CheckFailed(
                    f"{entry.filename} is for ROCm {entry.rocm}, and {self.name} is for {wanted}",
                    f"Use a channel for rocm{rocm_series(entry.rocm)}.",
                )
            self._check_same(entry, existing.entries.get(entry.filename, entry).sha256)
        return dict(existing.entries)

    def add(self, project: str, uploads: Sequence[Upload]) -> None:
        """Publish a project's files. Those that it has already stay as they are."""
        existing = self.check(project, [upload.entry for upload in uploads])
        if not existing:  # from here on, files in its folder are known to be ours
            self._register(f"{self.name}/{PROJECTS}", None)
            self._update(self._catalog_key(project), lambda old: old or Catalog(project, 1).dumps())
        new = [self._upload(upload) for upload in uploads if upload.entry.filename not in existing]
        self.change(project, lambda entries: {**{e.filename: e for e in new}, **entries})

    def change(
        self, project: str, edit: Callable[[Mapping[str, Entry]], Mapping[str, Entry]]
    ) -> None:
        """Apply an edit to the newest catalog, however many others race it, and redo the pages."""
        key, folder = self._catalog_key(project), f"{self.name}/{project}"

        def edited(content: bytes | None) -> bytes:
            old = self._parsed(key, content) if content else Catalog(project)
            entries = edit(old.entries)
            if content and entries == old.entries:
                return content
            new = Catalog(project, old.revision + 1, entries)
            self._seen[key] = new.dumps(), new
            return self._seen[key][0]

        self._update(key, edited)
        self._publish_pages(
            folder,
            lambda: pages.project_html(self.catalog(project), folder),
            lambda: pages.project_json(self.catalog(project), folder),
        )
        self._register(f"{self.name}/{PROJECTS}", project)
        self._publish_pages(
            self.name,
            lambda: pages.channel_html(self.name, self.projects()),
            lambda: pages.channel_json(self.projects()),
        )
        self._register(CHANNELS, self.name)

    def _upload(self, upload: Upload) -> Entry:
        key = f"{self.name}/{upload.project}/{upload.entry.filename}"
        self._check_same(upload.entry, self.store.create(key, upload.path, upload.entry.sha256))
        extras = {
            s: self.store.create(key + s, path, files.sha256(path))
            for s, path in upload.extras.items()
        }
        return replace(upload.entry, key=key, extras=extras, uploaded=catalog.timestamp())

    def _publish_pages(
        self, folder: str, html: Callable[[], bytes], json: Callable[[], bytes]
    ) -> None:
        """A page is rendered after its tag is read, so a stale rendering can never win."""
        self._update(f"{folder}/index.json", lambda _: json())
        for key in self.store.page_keys(folder):
            self._update(key, lambda _: html())

    def _register(self, key: str, name: str | None) -> None:
        def added(content: bytes | None) -> bytes:
            listed = sorted({*_names(content, key), *filter(None, [name])})
            return files.json_bytes({"format": FORMAT, "names": listed})

        self._update(key, added)

    def _update(self, key: str, make: Callable[[bytes | None], bytes]) -> None:
        for attempt in range(_ATTEMPTS):
            old, tag = self.store.snapshot(key) or (None, None)
            if (new := make(old)) == old or self.store.swap(key, new, tag):
                return
            time.sleep(random.uniform(0, min(2, 0.02 * 2**attempt)))
        raise CouldNotRun(f"other publishers keep changing {key}", "Run the same command again.")

    def _check_same(self, entry: Entry, stored: str) -> None:
        if stored != entry.sha256:
            raise CheckFailed(
                f"{self.name} has other bytes named {entry.filename} (sha256 {stored})",
                "Names are write-once: raise wheel.build in the pin file, and build again.",
            )

    def _check_unclaimed(self, project: str) -> None:
        """Our pages must not hide files or pages that something else put there."""
        ours = self.store.read(f"{self.name}/{PROJECTS}") is not None
        keys = self.store.keys(f"{self.name}/{project}" if ours else self.name)
        own_folder = f"{self.name}/{project}"
        clash = [f"{own_folder}/{PROJECTS}", f"{self.name}/{catalog.FILE}"]
        if any(self.store.read(key) is not None for key in clash):
            raise BadInput(
                f"{own_folder} would mix a channel with a project", "Choose another channel name."
            )
        foreign = [
            k
            for k in keys
            if posixpath.dirname(k) in (self.name, own_folder)
            and k.endswith((*DISTRIBUTIONS, "index.html"))
        ]
        # Looked at again: another publisher may have begun since, and its files are not foreign.
        if (
            foreign
            and self.store.read(self._catalog_key(project) if ours else f"{self.name}/{PROJECTS}")
            is None
        ):
            raise BadInput(
                f"{foreign[0]} was not published by wheelbuilder",
                "Run `wheelbuilder index adopt ROOT` first, so that the new pages keep listing it.",
            )

    def _parsed(self, key: str, content: bytes) -> Catalog:
        """A catalog is read at every step, but parsed only when its bytes have changed."""
        if key not in self._seen or self._seen[key][0] != content:
            self._seen[key] = content, catalog.parse(content, key)
        return self._seen[key][1]

    def _catalog_key(self, project: str) -> str:
        return f"{self.name}/{project}/{catalog.FILE}"


def _names(content: bytes | None, key: str) -> list[str]:
    if content is None:
        return []
    document = files.parse_json(content, key)
    files.check_format(document, FORMAT, key)
    listed = document.get("names")
    if not isinstance(listed, list):
        raise BadInput(
            f"{key} is damaged", "Restore it; or delete it and run `wheelbuilder index adopt`."
        )
    return list(map(str, listed))
