"""Change a pin file while keeping its comments, layout, encoding and line endings."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from wheelbuilder.base import files, shipped
from wheelbuilder.base.errors import BadInput
from wheelbuilder.pins import read
from wheelbuilder.pins.model import Pins, Prebuilt, RuntimeSource

_HEADER = re.compile(r"[ \t]*\[\[?[\w.\"' \t-]+\]\]?(?=[ \t]*(#.*)?$)")
LeadIns = dict[tuple[str, int], str]
"""The comments and blank lines above each header, by its text and its count so far."""


@dataclass(frozen=True)
class PinFile:
    """A pin file's bytes, and where they belong."""

    path: Path
    content: bytes

    @classmethod
    def at(cls, path: Path) -> "PinFile":
        """The file as it is on disk."""
        return cls(path, files.read_bytes(path))

    @property
    def pins(self) -> Pins:
        """What it says. Raises BadInput."""
        return read.parse(files.decode(self.content, self.path), self.path)

    def with_pins(self, new: Pins) -> "PinFile":
        """The file changed to give these Triton and ROCm pins; equal pins change no byte."""
        old = self.pins
        if (old.triton, old.rocm) == (new.triton, new.rocm):
            return self
        original = files.decode(self.content, self.path).replace("\u00a0", " ")
        # tomlkit ties a comment to the table above it, and would move or drop it with that one.
        bare, lead_ins = _detach(original if original.endswith("\n") else original + "\n")
        document: Any = tomlkit.parse(bare)
        _set_triton(document["triton"], old, new)
        _set_rocm(document["rocm"], old, new)
        changed = _attach(tomlkit.dumps(document), lead_ins)
        return PinFile(
            self.path, self._encoded(changed if original.endswith("\n") else changed[:-1])
        )

    def _encoded(self, content: str) -> bytes:
        encoding = files.encoding_of(self.content)
        if "\r\n" in self.content.decode(encoding):
            content = content.replace("\n", "\r\n")
        if self.content.startswith(codecs.BOM_UTF16_BE):
            return codecs.BOM_UTF16_BE + content.encode("utf-16-be")
        return content.encode(encoding)


def save(contents: Mapping[Path, bytes]) -> list[Path]:
    """Atomically write, in order, each file whose content differs; return those."""
    changed = [p for p, content in contents.items() if not p.exists() or p.read_bytes() != content]
    for path in changed:
        if shipped.is_installed(path):
            raise BadInput(
                f"{path.name} is part of the installed wheelbuilder",
                f"Copy {path} into your project, and give that copy to --pins.",
            )
    for path in changed:
        files.write(path, contents[path])
    return changed


def _set_triton(table: Any, old: Pins, new: Pins) -> None:
    for key in ("branch", "commit", "version"):
        if getattr(old.triton, key) != getattr(new.triton, key):
            table[key] = getattr(new.triton, key)
    if old.triton.prebuilt != new.triton.prebuilt:
        _set_table(table, "prebuilt", _prebuilt_table(new.triton.prebuilt))
    if old.triton.archives != new.triton.archives:
        _set_table(table, "archives", new.triton.archives)


def _set_rocm(table: Any, old: Pins, new: Pins) -> None:
    if old.rocm.version != new.rocm.version:
        table["version"] = new.rocm.version
    if old.rocm.sources != new.rocm.sources:
        _set_sources(table, new.rocm.sources)


def _prebuilt_table(prebuilt: Prebuilt | None) -> dict[str, Any]:
    if prebuilt is None:
        return {}
    table = {
        "project": prebuilt.project,
        "commit": prebuilt.commit,
        "sha256": dict(prebuilt.sha256),
    }
    if prebuilt.abi3:
        table["abi3"] = dict(prebuilt.abi3)
    return table


def _set_table(parent: Any, key: str, values: Mapping[str, Any]) -> None:
    if not values:
        parent.pop(key, None)
    elif key not in parent:
        parent[key] = dict(values)
    else:
        _fill(parent[key], values)


def _fill(table: Any, values: Mapping[str, Any]) -> None:
    for stale in [key for key in table if key not in values]:
        del table[stale]
    for key, value in values.items():
        if isinstance(value, Mapping):
            _set_table(table, key, value)
        elif table.get(key) != value:
            table[key] = value


def _set_sources(rocm: Any, sources: Sequence[RuntimeSource]) -> None:
    tables = rocm["source"]
    while len(tables) > len(sources):
        del tables[-1]
    for table, source in zip(tables, sources, strict=True):
        place = (
            {"debian": source.debian, "file": source.file} if source.debian else {"url": source.url}
        )
        named = {"file": source.file} if "file" in table and "url" in table else {}
        _fill(table, {**place, **named, "sha256": source.sha256})


def _detach(content: str) -> tuple[str, LeadIns]:
    parts = list(_parts(content))
    return "".join(rest for _, _, rest in parts), {key: lead_in for key, lead_in, _ in parts}


def _attach(content: str, lead_ins: LeadIns) -> str:
    return "".join(lead_ins.get(key, "\n") + rest for key, _, rest in _parts(content))


def _parts(content: str) -> Iterator[tuple[tuple[str, int], str, str]]:
    """Each table as (key, lead-in, the rest). The top table and the file's end count too."""
    seen: Counter[str] = Counter()
    key, lead_in, rest, pending = ("top", 0), "", "", ""
    for line in re.findall(r".*\n", content):
        if header := _HEADER.match(line):
            yield key, lead_in, rest
            seen[header[0]] += 1
            key, lead_in, rest, pending = (header[0], seen[header[0]]), pending, line, ""
        elif line.lstrip()[:1] in ("", "#"):
            pending += line
        else:
            rest, pending = rest + pending + line, ""
    yield key, lead_in, rest
    yield ("end", 0), pending, ""
