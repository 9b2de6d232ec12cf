"""Bump a pin set: plan the move, then write it, or propose it as a pull request."""

from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base.cache import Cache
from wheelbuilder.bump import move, summary
from wheelbuilder.bump.move import Bump, BumpRequest
from wheelbuilder.bump.pull import Proposal, PullAction, PullOptions
from wheelbuilder.bump.results import Results
from wheelbuilder.origins import upstream
from wheelbuilder.pins.edit import PinFile, save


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
    results: Results,
    *,
    pull_request: PullOptions | None,
    dry_run: bool,
) -> Bumped:
    """Bump the pin file at `path`. `results` are shown in the pull request's text."""
    # A pull request starts from the files on its base branch, not from this checkout's.
    proposal = Proposal.of(path, pull_request, dry_run=dry_run) if pull_request else None
    store = Cache.default()
    file = proposal.file(store) if proposal else PinFile.at(path)
    pins = file.pins
    lock = proposal.from_base(pins.lock, store) if proposal else pins.lock
    with upstream.opened(pins.triton.repository, store) as history:
        bump = move.plan(file, request, history, store, lock)

    planned = Bumped(bump, summary.title(bump), summary.body(bump, results))
    if dry_run:
        return planned
    if proposal:
        return replace(planned, pull_request=_propose(proposal, planned))
    return replace(planned, written=tuple(save(bump.files)))


def _propose(proposal: Proposal, planned: Bumped) -> PullRequest:
    action, pull = proposal.propose(planned.bump.files, planned.title, planned.body)
    if pull is None:
        return PullRequest(action, None, None)
    return PullRequest(action, pull["number"], pull.get("html_url"))
