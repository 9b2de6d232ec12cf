"""Delete old Triton nightlies, on proof that nothing in the index needs them.

A file is unlisted first, and the index is read again before anything is deleted. So a torch that
is published meanwhile either gets its Triton back, or came after the Triton was gone.
"""

import posixpath
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.requirements import Requirement
from packaging.version import Version

from wheelbuilder.base import retry
from wheelbuilder.base.errors import BadInput, WheelbuilderError
from wheelbuilder.publish.catalog import Catalog, Entry
from wheelbuilder.publish.channel import Channel
from wheelbuilder.publish.needs import Needs, UnknownTorch
from wheelbuilder.publish.survey import Survey
from wheelbuilder.publish.upkeep import with_changes
from wheelbuilder.records import torch
from wheelbuilder.versions import commit_in

# Deleting goes on for this long on one reading of the index, or for so many times as long as that
# reading took, whichever is more. So a large prune stays linear.
_PROOF_SECONDS = 0.5
_PROOF_FACTOR = 3


@dataclass
class Pruned:
    """The files that go, and for those that are old but stay, the reason."""

    files: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)


def prune(channel: Channel, keep: int, required: Sequence[Requirement], *, apply: bool) -> Pruned:
    """Prune the nightlies past the newest `keep` versions, and finish any interrupted prune."""
    survey, needs = _proof(channel, required)
    if channel.name not in survey.channels:
        raise BadInput(f"there is no channel {channel.name}", "Check ROOT and --channel.")

    result = Pruned()
    for project in filter(torch.TRITON_PROJECT.fullmatch, survey.channels[channel.name].found):
        folder = f"{channel.name}/{project}"
        doomed = []
        for entry in _old_nightlies(survey.catalogs[folder], keep):
            if reason := needs.reason_to_keep(folder, entry):
                result.kept[entry.filename] = reason
            else:
                doomed.append(entry)
        if apply:
            channel.change(project, partial(with_changes, doomed, pruned=True))
            while _delete_some(channel, project, required, result):
                pass
        result.files += [entry.filename for entry in doomed if entry.filename not in result.kept]
    return result


def _proof(channel: Channel, required: Sequence[Requirement]) -> tuple[Survey, Needs]:
    """The whole index, and what it needs. A torch's publisher is given a moment to finish."""

    def read() -> tuple[Survey, Needs]:
        survey = Survey.of(channel.store)
        return survey, Needs(survey, required)

    return retry.call(read, retry.doubling(0.25, attempts=5), on=UnknownTorch, quiet=True)


def _delete_some(
    channel: Channel, project: str, required: Sequence[Requirement], result: Pruned
) -> bool:
    """Read the index, and delete unlisted files while that is fresh. Say if any are left."""
    folder = f"{channel.name}/{project}"
    unlisted = [e for e in channel.catalog(project).entries.values() if e.pruned and e.key]
    if not unlisted:
        return False
    started = time.monotonic()
    try:
        survey, needs = _proof(channel, required)
    except WheelbuilderError:
        # With no proof that they may go, they are listed again.
        stored = set(channel.store.keys(""))
        channel.change(project, partial(_relisted, [e for e in unlisted if e.key in stored]))
        raise
    now = time.monotonic()
    deadline = now + max(_PROOF_SECONDS, _PROOF_FACTOR * (now - started))

    rescued: list[Entry] = []
    deleted: list[Entry] = []
    for entry in unlisted:
        reason = needs.reason_to_keep(folder, entry)
        if reason and entry.key in (survey.keys or ()):
            result.kept[entry.filename] = reason
            rescued.append(entry)
        elif not deleted or time.monotonic() < deadline:
            _delete(channel, folder, entry)
            deleted.append(entry)

    def settled(current: Catalog) -> dict[str, Entry]:
        # The entry stays, with no key, so that its name is never used again.
        entries = with_changes(deleted, current, key="", extras={})
        return _relisted(rescued, Catalog(project, entries=entries))

    channel.change(project, settled)
    return len(rescued) + len(deleted) < len(unlisted)


def _relisted(entries: Sequence[Entry], current: Catalog) -> dict[str, Entry]:
    """Undo the unlisting of those that no other prune has deleted meanwhile."""
    still_there = [entry for entry in entries if current.entries[entry.filename].key]
    return with_changes(still_there, current, pruned=False)


def _delete(channel: Channel, folder: str, entry: Entry) -> None:
    """The wheel goes first: for as long as it is there, all that lies beside it is too."""
    if posixpath.dirname(entry.key) == folder:  # an adopted file elsewhere is not ours to delete
        for suffix in ("", *entry.extras):
            channel.store.delete(entry.key + suffix)


def _old_nightlies(catalog: Catalog, keep: int) -> Iterator[Entry]:
    """The nightlies after the newest `keep` versions that are not yanked.

    They go by upload time, as their versions end in a hash and have no order.
    """
    recent: set[str] = set()
    usable: set[str] = set()
    for entry in filter(_is_nightly, catalog.listed):
        if len(usable) < keep:
            recent.add(entry.version)
            if entry.yanked is None:
                usable.add(entry.version)
        elif entry.version not in recent:
            yield entry


def _is_nightly(entry: Entry) -> bool:
    """Releases have local parts too: a hotfix's names no commit, and AMD's starts with a ROCm."""
    version = Version(entry.alias_of or entry.version)
    if version.is_devrelease:
        return True
    is_amds = (version.local or "").startswith("rocm")
    return commit_in(str(version)) is not None and not is_amds
