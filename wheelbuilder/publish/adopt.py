"""Take over an existing folder or bucket of wheels. No file is moved, changed or lost."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename

from wheelbuilder.base import console, files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.judge.verdict import EVERY_GATE
from wheelbuilder.publish import catalog, describe, pages, verify
from wheelbuilder.publish import channel as channels
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel
from wheelbuilder.publish.store import Store
from wheelbuilder.records import build_record
from wheelbuilder.reports.findings import Finding, Rule, Severity
from wheelbuilder.wheel.archive import open_wheel
from wheelbuilder.wheel.naming import WheelName

SKIPPED = Rule("adopt-skipped", Severity.WARNING, "It stays where it is, but no page lists it.")
OUTSIDE = Rule(
    "adopt-outside", Severity.ERROR, "Copy that file into the index, or take the link off the page."
)
_KEPT_PAGE = "index.before-adoption.html"


@dataclass(frozen=True)
class Found:
    """A file to list, and its yank mark on the old page."""

    channel: str
    project: str
    key: str
    yanked: str | None = None


def survey(store: Store, loose_channel: str) -> tuple[list[Found], list[Finding]]:
    """What is not listed yet. Files at the very top go to `loose_channel`."""
    keys = store.keys("")
    found: dict[tuple[str, str], Found] = {}
    findings: list[Finding] = []
    for key in (key for key in keys if key.endswith(channels.DISTRIBUTIONS)):
        try:
            project = _project(key)
            folder = posixpath.dirname(key)
            own_folder = canonicalize_name(posixpath.basename(folder)) == project
            name = Channel(
                store, (posixpath.dirname(folder) if own_folder else folder) or loose_channel
            ).name
            found[name, posixpath.basename(key)] = Found(name, project, key)
        except BadInput as error:
            findings.append(SKIPPED.found(key, error.cause))
    for item in _linked(store, keys, loose_channel):
        if isinstance(item, Finding):
            findings.append(item)
        else:
            found[item.channel, posixpath.basename(item.key)] = item
    catalogs = {(f.channel, f.project): None for f in found.values()}
    known = {
        (c, name) for c, project in catalogs for name in Channel(store, c).catalog(project).entries
    }
    return [item for place, item in found.items() if place not in known], findings


def adopt(store: Store, found: list[Found], scratch: Path) -> list[Finding]:
    """Hash and list the files, keeping a copy of each page that is replaced."""
    groups: dict[tuple[str, str], dict[str, Entry]] = {}
    findings = []
    with console.progress("files") as update:
        for done, item in enumerate(found, 1):
            try:
                entry = _entry(store, item, scratch)
                groups.setdefault((item.channel, item.project), {})[entry.filename] = entry
            except BadInput as error:
                findings.append(SKIPPED.found(item.key, error.cause))
            update(done, len(found))
    for (name, project), entries in groups.items():
        for folder in (name, f"{name}/{project}"):
            page = store.read(f"{folder}/index.html")
            if page and b'name="wheelbuilder:revision"' not in page:
                store.swap(f"{folder}/{_KEPT_PAGE}", page, None)
        Channel(store, name).change(project, partial(_merged, entries))
    return findings


def _merged(new: Mapping[str, Entry], old: Mapping[str, Entry]) -> dict[str, Entry]:
    return {**new, **old}


def _linked(store: Store, keys: list[str], loose_channel: str) -> Iterator[Found | Finding]:
    """Old pages may link to files in other folders, and may mark some as yanked."""
    stored = set(keys)
    for page in (key for key in keys if key.endswith("/index.html")):
        folder = posixpath.dirname(page)
        for anchor in pages.anchors(store.read(page) or b""):
            key = verify.resolve(folder, anchor["href"])
            if key is None and anchor["href"].partition("#")[0].endswith(channels.DISTRIBUTIONS):
                yield OUTSIDE.found(page, f"links to {anchor['href']}, which a new page would lose")
            elif key and key in stored and key.endswith(channels.DISTRIBUTIONS):
                with suppress(BadInput):  # reported with the file itself
                    if (project := _project(key)) == posixpath.basename(folder):
                        name = Channel(store, posixpath.dirname(folder) or loose_channel).name
                        yield Found(name, project, key, anchor.get("data-yanked"))


def _project(key: str) -> str:
    name = posixpath.basename(key)
    if name.endswith(".whl"):
        return WheelName.parse(name).project
    try:
        return parse_sdist_filename(name)[0]
    except ValueError as error:
        raise BadInput(f"{name} is not a distribution's file name", "Rename it.") from error


def _entry(store: Store, item: Found, scratch: Path) -> Entry:
    name = posixpath.basename(item.key)
    path = store.download(item.key, scratch / name)
    sha256, extras = files.sha256(path), {}
    if name.endswith(".whl"):
        with open_wheel(path) as wheel:
            entry = describe.entry(wheel, sha256, build_record.of(wheel))
            extras = describe.staged(describe.own_extras(wheel), scratch)
    else:
        entry = Entry(name, "", str(parse_sdist_filename(name)[1]), sha256, path.stat().st_size, "")
    stored = {
        suffix: store.create(item.key + suffix, p, files.sha256(p)) for suffix, p in extras.items()
    }
    uploaded = catalog.timestamp(path.stat().st_mtime)
    (scratch / name).unlink(missing_ok=True)
    waived = {EVERY_GATE: "adopted as it was"}
    return replace(
        entry, key=item.key, uploaded=uploaded, extras=stored, yanked=item.yanked, waived=waived
    )
