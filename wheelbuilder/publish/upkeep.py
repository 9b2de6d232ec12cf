"""Promote, yank and prune in a static index."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.publish import channel as channels
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel, Upload
from wheelbuilder.records import torch

Selection = dict[str, list[Entry]]
"""Entries by project."""


def select(channel: Channel, patterns: Sequence[str]) -> Selection:
    """The listed files that match a version, a `project==version` or a file name's glob."""
    listed = {project: channel.catalog(project).listed for project in channel.projects()}

    def matches(pattern: str, project: str, entry: Entry) -> bool:
        return pattern in (entry.version, f"{project}=={entry.version}") or fnmatchcase(
            entry.filename, pattern
        )

    for pattern in patterns:
        if not any(
            matches(pattern, p, entry) for p, entries in listed.items() for entry in entries
        ):
            raise BadInput(
                f"{channel.name} has no file that matches {pattern}",
                "Check the channel and the name.",
            )
    chosen = {
        p: [e for e in entries if any(matches(x, p, e) for x in patterns)]
        for p, entries in listed.items()
    }
    return {project: entries for project, entries in chosen.items() if entries}


def promote(source: Channel, target: Channel, chosen: Selection, scratch: Path) -> None:
    """Copy the same bytes, and their record, to another channel."""
    for project, entries in chosen.items():
        present = target.catalog(project).entries
        target.add(
            project,
            [_fetched(source, project, e, scratch) for e in entries if e.filename not in present],
        )


def yank(channel: Channel, chosen: Selection, reason: str | None) -> None:
    """Mark files so that installers take them only when pinned exactly; None takes the mark off."""
    for project, entries in chosen.items():
        channel.change(project, partial(_with, entries, yanked=reason))


def prunable(
    channel: Channel, keep: int, required: Sequence[Requirement]
) -> tuple[Selection, list[Entry]]:
    """The Triton nightlies past the newest `keep` versions; and those spared for some torch.

    Nightlies go by upload time, as their versions end in a hash and have no order.
    """
    required = [*required, *_required_by_listed_torches(channel)]
    doomed: Selection = {}
    spared: list[Entry] = []
    for project in filter(torch.TRITON_PROJECT.fullmatch, channel.projects()):
        nightlies = [entry for entry in channel.catalog(project).listed if _is_nightly(entry)]
        newest = _newest_versions(nightlies, keep)
        for entry in (entry for entry in nightlies if entry.version not in newest):
            needed = any(torch.satisfies(line, project, entry.version) for line in required)
            (spared if needed else doomed.setdefault(project, [])).append(entry)
    return doomed, spared


def prune(channel: Channel, doomed: Selection) -> None:
    """Unlist, and only then delete. Files that an interrupted prune left are deleted too."""
    for project in filter(torch.TRITON_PROJECT.fullmatch, channel.projects()):
        channel.change(project, partial(_with, doomed.get(project, []), pruned=True))
        left = [e for e in channel.catalog(project).entries.values() if e.pruned and e.key]
        for entry in left:
            # An adopted file may lie outside the channel, where others may link to it.
            if posixpath.dirname(entry.key) == f"{channel.name}/{project}":
                for suffix in (*entry.extras, ""):
                    channel.store.delete(entry.key + suffix)
        channel.change(project, partial(_with, left, key="", extras={}))


def _with(
    chosen: Sequence[Entry], entries: Mapping[str, Entry], **changes: Any
) -> dict[str, Entry]:
    return {**entries, **{e.filename: replace(entries[e.filename], **changes) for e in chosen}}


def _newest_versions(entries: Sequence[Entry], keep: int) -> set[str]:
    """Versions from the newest down, until `keep` of them are not yanked."""
    seen: set[str] = set()
    usable: set[str] = set()
    for entry in entries:
        if len(usable) < keep:
            seen.add(entry.version)
            usable.update([entry.version] * (entry.yanked is None))
    return seen


def _is_nightly(entry: Entry) -> bool:
    """AMD's releases have a local part too, but it starts with their ROCm."""
    version = Version(entry.version)
    return version.is_devrelease or (
        version.local is not None and not version.local.startswith("rocm")
    )


def _required_by_listed_torches(channel: Channel) -> Iterator[Requirement]:
    for name in channels.names(channel.store, channels.CHANNELS):
        for entry in Channel(channel.store, name).catalog("torch").listed:
            yield from map(Requirement, entry.requires_triton)


def _fetched(source: Channel, project: str, entry: Entry, scratch: Path) -> Upload:
    paths = {}
    for suffix, sha256 in {"": entry.sha256, **entry.extras}.items():
        paths[suffix] = source.store.download(
            entry.key + suffix, scratch / (Path(entry.filename).name + suffix)
        )
        if files.sha256(paths[suffix]) != sha256:
            raise CheckFailed(
                f"{entry.key}{suffix} is not the file that was published",
                "Run `wheelbuilder index verify`.",
            )
    return Upload(project, entry, paths.pop(""), paths)
