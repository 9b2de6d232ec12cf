"""Look after a static index: list, yank, prune, verify and adopt."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import console, errors, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.publish import adopt as adoption
from wheelbuilder.publish import prune as pruning
from wheelbuilder.publish import rules, store, upkeep
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel
from wheelbuilder.publish.prune import Pruned
from wheelbuilder.publish.survey import Survey
from wheelbuilder.publish.verify import Verifier
from wheelbuilder.records import torch
from wheelbuilder.reports.findings import Finding, exit_code

DEFAULT_CHANNEL = "test"


@dataclass(frozen=True)
class Verification:
    """How many links were followed, and what is wrong."""

    links: int
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Adoption:
    """The files to list and the records to rebuild, whether that was done, and what is wrong."""

    files: tuple[str, ...]
    rebuilt: tuple[str, ...]
    applied: bool
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class ListedFile:
    """A file that an index offers."""

    channel: str
    project: str
    entry: Entry


@dataclass(frozen=True)
class Contents:
    """An index's files, and the damaged records that may hide more."""

    files: tuple[ListedFile, ...]
    findings: tuple[Finding, ...]


def channel(root: str, name: str) -> Channel:
    """A channel that can be written to."""
    return Channel(store.writable(root), name)


def yank(root: str, name: str, patterns: Sequence[str], reason: str | None) -> tuple[str, ...]:
    """Mark the files that match and their aliases, or with no `reason` unmark; name them all."""
    marked = channel(root, name)
    chosen = upkeep.select(marked, patterns)
    if reason is None:
        return upkeep.names(upkeep.unyank(marked, chosen))
    return upkeep.names(upkeep.yank(marked, chosen, text.one_line(reason)))


def prune(root: str, name: str, keep: int, torches: Sequence[Path], *, apply: bool) -> Pruned:
    """The old nightlies that nothing needs. They are deleted only if `apply` is set."""
    required = [line for path in torches for line in torch.read(path).tritons]
    result = pruning.prune(channel(root, name), keep, required, apply=apply)
    for filename, reason in result.kept.items():
        console.say(f"keeping {filename}: {reason}")
    return result


def verify(root: str, channels: Sequence[str]) -> Verification:
    """Check the records, the pages and every link of these channels, or of all."""
    place = store.readable(root)
    verifier = Verifier(place)
    with console.step(f"Verify {root}"):
        # Pages and channels share files, and a damaged one is reported once.
        found = {(finding.rule, finding.file): finding for finding in verifier.verify(channels)}
    findings = list(found.values())
    if not isinstance(place, store.Store) and place.forbids_what_it_lacks():
        findings.append(rules.FORBIDDEN.found(root, "answers 403 for a project that it lacks"))
    return Verification(len(verifier.digests), tuple(findings))


def adopt(root: str, top_channel: str, *, dry_run: bool) -> Adoption:
    """List the wheels that are already there, and rebuild damaged records and pages."""
    place = store.writable(root)
    plan = adoption.plan(place, top_channel)
    findings = list(plan.findings)
    applied = not dry_run and exit_code(findings) == errors.PASSED
    if applied:
        findings += adoption.apply(place, plan)
    skipped = {finding.file for finding in findings}
    keys = tuple(item.key for item in plan.unlisted if item.key not in skipped)
    rebuilt = tuple(damage.key for damage in plan.survey.damage)
    return Adoption(keys, rebuilt, applied, tuple(findings))


def contents(root: str, channels: Sequence[str]) -> Contents:
    """The listed files of these channels, or of all, newest first within each project."""
    survey = Survey.of(store.readable(root))
    if not survey.channels:
        raise BadInput(f"there is no index at {root}", "Give the ROOT that was published to.")
    for name in set(channels) - survey.channels.keys():
        raise BadInput(f"{root} has no channel {name}", text.choices(name, survey.channels))
    listed = [
        ListedFile(project.channel, project.name, entry)
        for project in survey.projects
        if project.folder in survey.catalogs and (not channels or project.channel in channels)
        for entry in survey.catalogs[project.folder].listed
    ]
    damage = (rules.RECORD.found(found.key, found.problem) for found in survey.damage)
    return Contents(tuple(listed), tuple(damage))
