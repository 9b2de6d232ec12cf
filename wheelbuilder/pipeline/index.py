"""Look after a static index: yank, prune, verify and adopt. `root` is its folder or address."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import console, errors, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.publish import adopt as adoption
from wheelbuilder.publish import store, upkeep
from wheelbuilder.publish.channel import Channel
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
    """The files that can be listed, whether they were, and what is wrong with the rest."""

    files: tuple[str, ...]
    applied: bool
    findings: tuple[Finding, ...]


def channel(root: str, name: str) -> Channel:
    """A channel that can be written to."""
    return Channel(store.writable(root), name)


def yank(root: str, name: str, patterns: Sequence[str], reason: str | None) -> tuple[str, ...]:
    """Mark the files that match, or take the mark off if `reason` is None; return their names."""
    marked = channel(root, name)
    chosen = upkeep.select(marked, patterns)
    upkeep.yank(marked, chosen, None if reason is None else text.one_line(reason))
    return _names(chosen)


def prune(
    root: str, name: str, keep: int, torches: Sequence[Path], *, apply: bool
) -> tuple[str, ...]:
    """The old nightlies that no torch requires. They are deleted only if `apply` is set."""
    pruned = channel(root, name)
    if not pruned.projects():
        raise BadInput(f"{root} has no channel {pruned.name}", "Check ROOT and --channel.")
    required = [line for path in torches for line in torch.read(path).tritons]
    doomed, spared = upkeep.prunable(pruned, keep, required)
    if apply:
        upkeep.prune(pruned, doomed)
    for entry in spared:
        console.say(f"keeping {entry.filename}: a torch requires it")
    return _names(doomed)


def verify(root: str, channels: Sequence[str]) -> Verification:
    """Follow and hash every link of these channels, or of all."""
    verifier = Verifier(store.readable(root))
    # Channels share files, and a damaged one is reported once.
    found: dict[tuple[str, str], Finding] = {}
    for name in channels or verifier.channels():
        with console.step(f"Verify {name or root}"):
            found |= {(finding.rule, finding.file): finding for finding in verifier.channel(name)}
    return Verification(len(verifier.digests), tuple(found.values()))


def adopt(root: str, top_channel: str, *, dry_run: bool) -> Adoption:
    """List the wheels that are already there. Those at the very top go in `top_channel`."""
    place = store.writable(root)
    found, problems = adoption.survey(place, top_channel)
    applied = not dry_run and exit_code(problems) == errors.PASSED
    if applied:
        with tempfile.TemporaryDirectory() as scratch:
            problems += adoption.adopt(place, found, Path(scratch))
    skipped = {finding.file for finding in problems}
    keys = tuple(item.key for item in found if item.key not in skipped)
    return Adoption(keys, applied, tuple(problems))


def _names(chosen: upkeep.Selection) -> tuple[str, ...]:
    return tuple(entry.filename for entries in chosen.values() for entry in entries)
