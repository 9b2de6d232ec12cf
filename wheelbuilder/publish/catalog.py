"""A project's catalog: the record of its files in one channel, from which its pages are made."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput

FORMAT = 1
FILE = "catalog.json"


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


@dataclass(frozen=True)
class Catalog:
    """Entries by file name. `revision` goes up with every change, so no two states look alike."""

    project: str
    revision: int = 0
    entries: Mapping[str, Entry] = field(default_factory=dict)

    @property
    def listed(self) -> list[Entry]:
        """The files that pages show, newest first."""
        shown = (entry for entry in self.entries.values() if not entry.pruned)
        return sorted(shown, key=lambda entry: (entry.uploaded, entry.filename), reverse=True)

    def dumps(self) -> bytes:
        """The stored form: compact, as it is rewritten at every publish."""
        # Warnings stand apart, as the first release takes an unknown key in an entry for damage.
        entries = [dict(vars(entry)) for entry in self.entries.values()]
        warnings = {fields["filename"]: fields.pop("warnings") for fields in entries}
        document = {
            "format": FORMAT,
            "project": self.project,
            "revision": self.revision,
            "files": entries,
            "warnings": {filename: lines for filename, lines in warnings.items() if lines},
        }
        return json.dumps(document, separators=(",", ":")).encode()


def parse(content: bytes, origin: object) -> Catalog:
    """A stored catalog. Raises BadInput."""
    document = files.parse_json(content, origin)
    files.check_format(document, FORMAT, origin)
    try:
        warnings = dict(document.get("warnings", {}))
        entries = {fields["filename"]: _entry(fields, warnings) for fields in document["files"]}
        return Catalog(document["project"], int(document["revision"]), entries)
    except (KeyError, TypeError, ValueError) as error:
        remedy = "Restore it; or delete it and run `wheelbuilder index adopt`."
        raise BadInput(f"{origin} is damaged ({type(error).__name__}: {error})", remedy) from error


def timestamp(seconds: float | None = None) -> str:
    """A time, by default now, as PEP 700 spells it."""
    return datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC).strftime(
        "%Y-%m-%dT%H:%M:%S.%fZ"
    )


def _entry(fields: dict[str, Any], warnings: Mapping[str, list[str]]) -> Entry:
    for name in ("compiled", "tested", "requires_triton"):
        fields[name] = tuple(fields[name])
    return Entry(**fields, warnings=tuple(warnings.get(fields["filename"], ())))
