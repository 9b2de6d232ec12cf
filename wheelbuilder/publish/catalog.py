"""A project's catalog: the record of its files in one channel, from which its pages are made."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from wheelbuilder.publish import records
from wheelbuilder.records import alias

T = TypeVar("T")
# An entry's stored fields, by the JSON type that each must have.
_TEXTS = (
    *("filename", "key", "version", "sha256", "uploaded"),
    *("requires_python", "summary", "commit", "rocm"),
)
_LISTS = ("compiled", "tested", "requires_triton")
_TABLES = ("waived", "extras")


@dataclass(frozen=True)
class Entry:
    """One file. `key` is where it is stored; `extras` hashes the files beside it, by suffix.

    `yanked` is None, or the reason. A pruned entry stays, unlisted, so that its name is not reused.
    """

    filename: str
    key: str
    version: str
    sha256: str
    size: int
    uploaded: str
    requires_python: str = ""
    summary: str = ""
    commit: str = ""
    rocm: str = ""
    compiled: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()
    waived: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    requires_triton: tuple[str, ...] = ()
    extras: Mapping[str, str] = field(default_factory=dict)
    yanked: str | None = None
    pruned: bool = False

    @property
    def alias_of(self) -> str | None:
        """For a `triton` alias, the version of the wheel that it requires."""
        if not self.requires_triton:  # only a torch or a true alias has this
            return None
        return alias.version_behind(self.filename.partition("-")[0], self.version)


@dataclass(frozen=True)
class Catalog:
    """Entries by file name. `revision` goes up with every change, so no two states look alike."""

    project: str
    revision: int = 0
    entries: Mapping[str, Entry] = field(default_factory=dict)

    @cached_property
    def listed(self) -> list[Entry]:
        """The files that pages show, newest first."""
        shown = (entry for entry in self.entries.values() if not entry.pruned)
        return sorted(shown, key=lambda entry: (entry.uploaded, entry.filename), reverse=True)

    def namesake(self, entry: Entry) -> Entry | None:
        """The entry that installers take for the same file, however its name is spelt.

        `Demo-1.0-…` and `demo-1.0.0-…` are one file to them, and they differ in which they choose.
        """
        if entry.filename in self.entries or not entry.filename.endswith(".whl"):
            return self.entries.get(entry.filename)
        wanted = parse_wheel_filename(entry.filename)
        # Parsing ten thousand names would be slow, and nightlies differ in the local part.
        local = entry.version.partition("+")[2]
        for other in self.entries.values():
            if other.version.partition("+")[2] != local:
                continue
            with suppress(InvalidWheelFilename):  # an sdist
                if parse_wheel_filename(other.filename) == wanted:
                    return other
        return None

    def dumps(self) -> bytes:
        """The stored form: compact, as it is rewritten at every publish."""
        # Warnings stand apart, as the first release takes an unknown key in an entry for damage.
        entries = [dict(vars(entry)) for entry in self.entries.values()]
        warnings = {fields["filename"]: fields.pop("warnings") for fields in entries}
        document = {
            "format": records.FORMAT,
            "project": self.project,
            "revision": self.revision,
            "files": entries,
            "warnings": {filename: lines for filename, lines in warnings.items() if lines},
        }
        return json.dumps(document, separators=(",", ":"), check_circular=False).encode()


def parse(content: bytes, key: str) -> Catalog:
    """A stored catalog. Raises Damaged, or BadInput for a newer format."""
    document = records.document(content, key)
    try:
        warnings = _typed(document.get("warnings", {}), dict, "warnings")
        entries = [_entry(fields, warnings) for fields in _typed(document["files"], list, "files")]
        return Catalog(
            _typed(document["project"], str, "project"),
            _typed(document["revision"], int, "revision"),
            {entry.filename: entry for entry in entries},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise records.Damaged(key, f"is damaged ({type(error).__name__}: {error})") from error


def timestamp(seconds: float | None = None) -> str:
    """A time, by default now, as PEP 700 spells it."""
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _entry(fields: dict[str, Any], warnings: Mapping[str, list[str]]) -> Entry:
    """An entry whose every field has its type, so that nothing later need doubt one."""
    fields = _typed(fields, dict, "an entry")
    fields["warnings"] = warnings.get(fields["filename"], [])
    texts = [fields[name] for name in _TEXTS]
    for name in (*_LISTS, "warnings"):
        fields[name] = tuple(_typed(fields[name], list, name))
        texts += fields[name]
    for name in _TABLES:
        texts += _typed(fields[name], dict, name).values()
    if fields["yanked"] is not None:
        texts.append(fields["yanked"])
    if set(map(type, texts)) != {str}:
        raise TypeError("a text field holds something else")
    _typed(fields["size"], int, "size")
    _typed(fields["pruned"], bool, "pruned")
    # `prune` decides by these two.
    Version(fields["version"])
    for line in fields["requires_triton"]:
        Requirement(line)
    return Entry(**fields)


def _typed(value: object, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise TypeError(f"{name} is not of type {kind.__name__}")
    return value
