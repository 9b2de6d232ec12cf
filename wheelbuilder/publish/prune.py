"""Delete old Triton nightlies, on proof that nothing in the index needs them.

A file is unlisted first, and the index is read again before anything is deleted. So a torch that
is published meanwhile either gets its Triton back, or came after the Triton was gone.
"""

import posixpath
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.requirements import Requirement
from packaging.version import Version

from wheelbuilder.base import retry
from wheelbuilder.base.errors import BadInput, WheelbuilderError
from wheelbuilder.publish.aliases import Aliases
from wheelbuilder.publish.catalog import Catalog, Entry
from wheelbuilder.publish.channel import Channel
from wheelbuilder.publish.needs import Needs, UnknownTorch
from wheelbuilder.publish.survey import Survey
from wheelbuilder.publish.upkeep import Selection, names, with_changes
from wheelbuilder.records import alias, torch
from wheelbuilder.versions import (
    NIGHTLY_SCHEMES,
    rocm_in,
    wheel_version,
    without_mends,
    without_serial,
)

# Deleting goes on for this long on one reading of the index, or for so many times as long as that
# reading took, whichever is more. So a large prune stays linear.
_PROOF_SECONDS = 0.5
_PROOF_FACTOR = 3

_NAMES_A_COMMIT = re.compile(r"git[0-9a-f]{7,40}(\.|$)")
_WHOLE_COMMIT = 40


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

    found = survey.channels[channel.name].found
    catalogs = {project: survey.catalogs[f"{channel.name}/{project}"] for project in found}
    result = Pruned()
    doomed: Selection = {}
    for project, entries in _old_files(catalogs, keep).items():
        doomed[project] = []
        for entry in entries:
            if reason := needs.reason_to_keep(f"{channel.name}/{project}", entry):
                result.kept[entry.filename] = reason
            else:
                doomed[project].append(entry)
    if apply:
        _carry_out(channel, doomed, required, result)
    result.files = [filename for filename in names(doomed) if filename not in result.kept]
    return result


def _carry_out(
    channel: Channel, doomed: Selection, required: Sequence[Requirement], result: Pruned
) -> None:
    """Aliases are unlisted first and deleted last, so that a rescued wheel gets its alias back."""
    projects = sorted(doomed, key=lambda project: project == alias.PROJECT)
    for project in reversed(projects):
        channel.change(project, partial(with_changes, doomed[project], pruned=True))

    def prove() -> tuple[Survey, Needs]:
        try:
            return _proof(channel, required)
        except WheelbuilderError:
            # With no proof that they may go, they are listed again.
            stored = set(channel.store.keys(""))
            for project in projects:
                intact = [entry for entry in _unlisted(channel, project) if entry.key in stored]
                channel.change(project, partial(_relisted, intact))
            raise

    for project in projects:
        while _delete_some(channel, project, prove, result):
            pass


def _proof(channel: Channel, required: Sequence[Requirement]) -> tuple[Survey, Needs]:
    """The whole index, and what it needs. A torch's publisher is given a moment to finish."""

    def read() -> tuple[Survey, Needs]:
        survey = Survey.of(channel.store)
        return survey, Needs(survey, required)

    return retry.call(read, retry.doubling(0.25, attempts=5), on=UnknownTorch, quiet=True)


def _unlisted(channel: Channel, project: str) -> list[Entry]:
    """The files that a prune has taken off the pages, and has yet to delete."""
    return [e for e in channel.catalog(project).entries.values() if e.pruned and e.key]


def _delete_some(
    channel: Channel, project: str, prove: Callable[[], tuple[Survey, Needs]], result: Pruned
) -> bool:
    """Read the index, and delete unlisted files while that is fresh. Say if any are left."""
    folder = f"{channel.name}/{project}"
    unlisted = _unlisted(channel, project)
    if not unlisted:
        return False
    started = time.monotonic()
    survey, needs = prove()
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


def _old_files(catalogs: Mapping[str, Catalog], keep: int) -> Selection:
    """For each of a channel's Triton projects, the old nightlies and the aliases left with none."""
    old = {
        project: list(_old_nightlies(catalog, keep))
        for project, catalog in catalogs.items()
        if torch.TRITON_PROJECT.fullmatch(project)
    }
    if alias.PROJECT in catalogs:
        ties, going = Aliases(catalogs), set(names(old))
        for entry in catalogs[alias.PROJECT].listed:
            wheels = ties.wheels_of(entry) if entry.alias_of else []
            all_go = all(wheel.filename in going or wheel.pruned for wheel in wheels)
            if wheels and all_go and all(map(_is_nightly, wheels)):
                old[alias.PROJECT].append(entry)
    return old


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
    """Whether something proves a wheel to be a nightly. A release may have any local part."""
    if entry.alias_of:
        return False
    version = Version(without_mends(entry.version))
    if version.is_devrelease:
        return True
    has_build_record = len(entry.commit) == _WHOLE_COMMIT  # a version gives only a part of one
    if not has_build_record:
        # Ten bare digits may be a commit or a date. Only `git` says which.
        return _NAMES_A_COMMIT.match(version.local or "") is not None and not rocm_in(entry.version)
    numbered, version = version, Version(without_serial(str(version)))
    if entry.local and Version(f"{version.public}+{entry.local}") in (numbered, version):
        return False  # the whole local part is the vendor's own, even if it spells the commit
    if rocm_in(entry.version.removesuffix(entry.local)):
        return False  # AMD's releases start as a nightly does, and go on with their ROCm
    nightlies = [wheel_version(s, version.public, entry.commit, "") for s in NIGHTLY_SCHEMES]
    # A nightly may have a `wheel.local` too, after its commit.
    return any(f"{version}.".startswith(f"{nightly}.") for nightly in nightlies)
