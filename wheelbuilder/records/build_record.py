"""The build record in `.dist-info`: what a wheel was made from. It holds nothing of the machine."""

import re
from dataclasses import asdict, astuple, dataclass
from enum import StrEnum
from typing import Any

from wheelbuilder.base import files, json_shape
from wheelbuilder.base.errors import BadInput
from wheelbuilder.wheel.archive import Wheel

FILE = "wheelbuilder.json"
FORMAT = 1
_TEXTS = ("repository", "branch", "commit", "triton_version", "route", "rocm", "bundle", "policy")
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_SHAPE: json_shape.Shape = {
    **dict.fromkeys(_TEXTS, str),
    "torch": json_shape.Omissible(str),
    "local": json_shape.Omissible(str),
    "modified": bool,
    "stripped": json_shape.Omissible(bool),
    "seal": json_shape.Omissible(str),
    "targets": [str],
    "workloads": json_shape.Omissible([str]),
    "inputs": [{"role": str, "name": str, "sha256": str}],
    "hotfix": json_shape.Omissible(
        {"base_commit": str, "files": [{"name": str, "change": str, "sha256": str}]}
    ),
}


@dataclass(frozen=True, order=True)
class Input:
    """A file that went into a build. `role` says how, such as `triton-wheel` or `toolchain`."""

    role: str
    name: str
    sha256: str


class Change(StrEnum):
    """What a hotfix did to a member. A rename is one deleted and one added."""

    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


@dataclass(frozen=True)
class ChangedFile:
    """A member, the Change to it, and the hash of its new content unless it was deleted."""

    name: str
    change: str
    sha256: str


@dataclass(frozen=True)
class Hotfix:
    """How upstream's wheel of `base_commit` was changed. Its binaries are still that commit's."""

    base_commit: str
    files: tuple[ChangedFile, ...]


@dataclass(frozen=True)
class BuildRecord:
    """What a wheel was made from. `modified` marks changes to its source, or after its build.

    `route` and `bundle` hold a Route and a Bundle. They are text, so that a wheel from a later
    release, with a value that this one does not know, can still be read.
    """

    repository: str
    """Its address without credentials; empty if it was a folder of the building machine."""
    branch: str
    commit: str
    triton_version: str
    route: str
    modified: bool
    rocm: str
    bundle: str
    policy: str
    targets: tuple[str, ...]
    inputs: tuple[Input, ...]
    torch: str = ""
    """The requirement for the torch that it is meant for; older records have none."""
    workloads: tuple[str, ...] = ()
    """The names of those that its pin set requires it to pass."""
    hotfix: Hotfix | None = None
    stripped: bool = False
    seal: str = ""
    """See `records.seal`."""
    local: str = ""
    """The pin set's `wheel.local`, which ends the wheel's version; older records have none."""

    def to_json(self) -> dict[str, Any]:
        """The stored form."""
        document = {"format": FORMAT, **asdict(self)}
        if self.hotfix is None:
            del document["hotfix"]
        if not self.local:
            del document["local"]
        return document


def parse(data: bytes, origin: object) -> BuildRecord:
    """A stored record. Raises BadInput."""
    document = files.parse_json(data, origin)
    files.check_format(document, FORMAT, origin)
    try:
        json_shape.check(document, _SHAPE)
        record = BuildRecord(
            **{name: document[name] for name in _TEXTS},
            torch=document.get("torch") or "",
            local=document.get("local") or "",
            modified=document["modified"],
            stripped=bool(document.get("stripped")),
            seal=document.get("seal") or "",
            targets=tuple(document["targets"]),
            workloads=tuple(document.get("workloads") or ()),
            inputs=tuple(
                Input(item["role"], item["name"], item["sha256"]) for item in document["inputs"]
            ),
            hotfix=_hotfix(document.get("hotfix")),
        )
        _check_values(record)
    except ValueError as error:
        raise BadInput(f"{origin} is garbled: {error}", "Build the wheel again.") from error
    return record


def _hotfix(stored: dict[str, Any] | None) -> Hotfix | None:
    if stored is None:
        return None
    changed = (ChangedFile(f["name"], f["change"], f["sha256"]) for f in stored["files"])
    return Hotfix(stored["base_commit"], tuple(changed))


def _check_values(record: BuildRecord) -> None:
    """Raise ValueError for text that could not stand on a page, in a path or in a command."""
    values = [getattr(record, name) for name in _TEXTS] + [record.torch, record.local]
    values += record.targets
    values += [value for item in record.inputs for value in astuple(item)]
    if record.hotfix:
        values.append(record.hotfix.base_commit)
        values += [value for file in record.hotfix.files for value in astuple(file)]
    if any(map(_NOT_TEXT.search, values)):
        raise ValueError("a field has a NUL, or is not Unicode text")


def of(wheel: Wheel) -> BuildRecord | None:
    """A wheel's record, if wheelbuilder built it."""
    data = wheel.info_file(FILE)
    return None if data is None else parse(data, f"{FILE} in {wheel.path.name}")
