"""`pins bump`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.bump import groups, results, summary
from wheelbuilder.bump.move import BumpRequest
from wheelbuilder.bump.pull import PullOptions
from wheelbuilder.origins.upstream import Commit
from wheelbuilder.pins import Pins, read, values
from wheelbuilder.pipeline import bump as bumping


@dataclass(frozen=True)
class BumpResult(CommandResult):
    """A move from `old` pins to `new`. `title` and `body` are its pull request's text."""

    changed: bool
    old: Pins
    new: Pins
    commits: tuple[Commit, ...]
    headlines: tuple[tuple[str, str], ...]
    """What a reviewer must know first, as (what, detail)."""
    title: str
    body: str
    dry_run: bool
    pr: bumping.PullRequest | None
    written: tuple[Path, ...]

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "changed": self.changed,
            "old": _side(self.old),
            "new": _side(self.new),
            "commits": len(self.commits),
            "commit_list": [_listed(entry) for entry in groups.grouped(self.commits)],
            "requirement": self.new.requirement,
            "dry_run": self.dry_run,
            "title": self.title,
            "body": self.body,
            "pr": asdict(self.pr) if self.pr else None,
        }


def pins_bump(
    *,
    pins: StrPath = pin_sets.DEFAULT,
    to: str | None = None,
    branch: str | None = None,
    rocm_version: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    pr: bool = False,
    base: str | None = None,
    labels: Texts = (),
    reviewers: Texts = (),
    author: str | None = None,
    reports: Paths = (),
    build_log: StrPath | None = None,
    progress: Progress | None = None,
) -> BumpResult:
    """Move a pin set along its branch: in the file, or with `pr`, through a pull request."""
    with running(progress):
        request = BumpRequest(
            to=arguments.optional_text("--to", to),
            branch=arguments.optional_text("--branch", branch, values.branch),
            rocm=arguments.optional_text("--rocm-version", rocm_version, values.rocm_version),
            force=force,
        )
        if not pr:
            for_pull = {
                "--base": base,
                "--label": labels,
                "--reviewer": reviewers,
                "--author": author,
            }
            arguments.refuse_unused("without --pr", "Add --pr, or leave that out.", for_pull)
        options = PullOptions(
            base=arguments.optional_text("--base", base, values.branch),
            labels=tuple(arguments.texts("--label", labels)),
            reviewers=tuple(
                name.removeprefix("@") for name in arguments.texts("--reviewer", reviewers)
            ),
            author=arguments.optional_text("--author", author),
        )
        done = bumping.run(
            read.locate(arguments.location("--pins", pins)),
            request,
            results.read(
                arguments.paths("--report", reports),
                arguments.optional_path("--build-log", build_log),
            ),
            pull_request=options if pr else None,
            dry_run=dry_run,
        )
        return BumpResult(
            changed=bool(done.bump.files),
            old=done.bump.old.redacted(),
            new=done.bump.new.redacted(),
            commits=done.bump.commits,
            headlines=tuple(summary.headlines(done.bump)),
            title=done.title,
            body=done.body,
            dry_run=dry_run,
            pr=done.pull_request,
            written=done.written,
        )


def _listed(entry: groups.Grouped) -> dict[str, str | None]:
    return {
        "commit": entry.commit.id,
        "subject": entry.commit.subject,
        "group": entry.group.name.lower(),
        "reverts": entry.reverts,
        "reverted_by": entry.reverted_by,
    }


def _side(pins: Pins) -> dict[str, str]:
    return {
        "commit": pins.triton.commit,
        "version": pins.triton.version,
        "rocm": pins.rocm.version,
        "route": pins.route,
    }
