"""Bump a pin set: plan the move, then write it, or propose it as a pull request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.cache import Cache
from wheelbuilder.bump import move, summary
from wheelbuilder.bump.move import Bump, BumpRequest
from wheelbuilder.bump.pull import Proposal, PullAction
from wheelbuilder.origins import upstream
from wheelbuilder.pins.edit import PinFile, save
from wheelbuilder.reports import changes
from wheelbuilder.reports import report as report_format
from wheelbuilder.reports.changes import Diff
from wheelbuilder.reports.report import Report


@dataclass(frozen=True)
class PullRequest:
    """What was done to the pull request. `number` and `url` are None if there is none."""

    action: PullAction
    number: int | None
    url: str | None


@dataclass(frozen=True)
class Bumped:
    """A bump, its pull request's text, and what was done with it. A dry run does nothing."""

    bump: Bump
    title: str
    body: str
    pull_request: PullRequest | None = None
    written: tuple[Path, ...] = ()


def run(
    path: Path,
    request: BumpRequest,
    attachments: Sequence[Path],
    *,
    pull_request: bool,
    base: str | None,
    dry_run: bool,
) -> Bumped:
    """Bump the pin file at `path`. `attachments` are reports and diffs to show in the text."""
    reports, diffs = _read(attachments)
    # A pull request starts from the file on its base branch, not from this checkout's.
    proposal = Proposal.of(path, base) if pull_request else None
    file = proposal.file if proposal else PinFile.at(path)
    store = Cache.default()
    with upstream.opened(file.pins.triton.repository, store) as history:
        bump = move.plan(file, request, history, store)

    planned = Bumped(bump, summary.title(bump), summary.body(bump, reports, diffs))
    if dry_run:
        return planned
    if proposal:
        return replace(planned, pull_request=_propose(proposal, planned))
    return replace(planned, written=tuple(save(bump.files)))


def _read(attachments: Sequence[Path]) -> tuple[list[Report], list[Diff]]:
    reports, diffs = [], []
    for path in dict.fromkeys(attachments):
        document = files.read_json(path)
        if document.get("kind") == "diff":
            diffs.append(changes.from_json(document, path))
        else:
            reports.append(report_format.from_json(document, path))
    return reports, diffs


def _propose(proposal: Proposal, planned: Bumped) -> PullRequest:
    action, pull = proposal.propose(planned.bump.files, planned.title, planned.body)
    if pull is None:
        return PullRequest(action, None, None)
    return PullRequest(action, pull["number"], pull.get("html_url"))
