"""`index list`, `promote`, `yank`, `prune`, `verify` and `adopt`."""

from dataclasses import dataclass
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._result import CommandResult, FindingsResult, running
from wheelbuilder.base import toml_schema
from wheelbuilder.base.console import Progress
from wheelbuilder.judge import Gate
from wheelbuilder.pipeline import index, promote

_requirable_gate = toml_schema.one_of(Gate)


@dataclass(frozen=True)
class PromoteResult(FindingsResult):
    """The files that were chosen, and whether they were copied."""

    files: tuple[str, ...]
    applied: bool

    def _document(self) -> dict[str, Any]:
        return self._with_findings(applied=self.applied, files=self.files)


@dataclass(frozen=True)
class YankResult(CommandResult):
    """The files whose mark was set or taken off."""

    files: tuple[str, ...]

    def _document(self) -> dict[str, Any]:
        return {"ok": self.ok, "applied": True, "files": self.files}


@dataclass(frozen=True)
class PruneResult(CommandResult):
    """The files that can go, and whether they were deleted."""

    files: tuple[str, ...]
    applied: bool

    def _document(self) -> dict[str, Any]:
        return {"ok": self.ok, "applied": self.applied, "files": self.files}


@dataclass(frozen=True)
class IndexVerifyResult(FindingsResult):
    """`links` is how many were followed."""

    links: int

    def _document(self) -> dict[str, Any]:
        return self._with_findings(links=self.links)


@dataclass(frozen=True)
class AdoptResult(FindingsResult):
    """The files that can be listed, and whether they were."""

    files: tuple[str, ...]
    applied: bool
    rebuilt: tuple[str, ...]
    """The damaged records."""

    def _document(self) -> dict[str, Any]:
        return self._with_findings(files=self.files, rebuilt=self.rebuilt)


@dataclass(frozen=True)
class IndexListResult(FindingsResult):
    """Each file has its `channel`, its `project` and its catalog `entry`."""

    files: tuple[index.ListedFile, ...]

    def _document(self) -> dict[str, Any]:
        listed = [
            {"channel": file.channel, "project": file.project, **vars(file.entry)}
            for file in self.files
        ]
        return self._with_findings(files=listed)


def index_list(
    root: StrPath, *, channels: Texts = (), progress: Progress | None = None
) -> IndexListResult:
    """List an index's files, with their yanks and waivers."""
    with running(progress):
        found = index.contents(
            arguments.location("ROOT", root), arguments.texts("--channel", channels)
        )
        return IndexListResult(found.findings, found.files)


def index_promote(
    root: StrPath,
    files: Texts,
    *,
    source: str,
    target: str,
    require: Texts = (),
    dry_run: bool = False,
    progress: Progress | None = None,
) -> PromoteResult:
    """Copy the same bytes from one channel to another; yanked files stay behind."""
    with running(progress):
        place = arguments.location("ROOT", root)
        done = promote.promote(
            index.channel(place, arguments.text("--from", source)),
            index.channel(place, arguments.text("--to", target)),
            arguments.texts("FILE", files, required=True),
            require=[
                Gate(name) for name in arguments.texts("--require", require, _requirable_gate)
            ],
            dry_run=dry_run,
        )
        return PromoteResult(done.findings, done.files, done.applied)


def index_yank(
    root: StrPath,
    files: Texts,
    *,
    channel: str,
    reason: str = "",
    undo: bool = False,
    progress: Progress | None = None,
) -> YankResult:
    """Mark files so that installers take them only when pinned exactly."""
    with running(progress):
        if undo:
            arguments.refuse_unused("with --undo", "Leave it out.", {"--reason": reason})
        names = index.yank(
            arguments.location("ROOT", root),
            arguments.text("--channel", channel),
            arguments.texts("FILE", files, required=True),
            None if undo else arguments.text("--reason", reason),
        )
        return YankResult(names)


def index_prune(
    root: StrPath,
    *,
    channel: str,
    keep: int = 30,
    torch: Paths = (),
    yes: bool = False,
    progress: Progress | None = None,
) -> PruneResult:
    """List old Triton nightlies that no torch requires; with `yes`, delete them."""
    with running(progress):
        done = index.prune(
            arguments.location("ROOT", root),
            arguments.text("--channel", channel),
            arguments.count("--keep", keep),
            arguments.paths("--torch", torch),
            apply=yes,
        )
        return PruneResult(tuple(done.files), applied=yes)


def index_verify(
    root: StrPath, *, channels: Texts = (), progress: Progress | None = None
) -> IndexVerifyResult:
    """Check the records and pages, and follow and hash every link."""
    with running(progress):
        done = index.verify(
            arguments.location("ROOT", root), arguments.texts("--channel", channels)
        )
        return IndexVerifyResult(done.findings, done.links)


def index_adopt(
    root: StrPath,
    *,
    channel: str = index.DEFAULT_CHANNEL,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> AdoptResult:
    """List the wheels that are already there, and rebuild damaged records and pages."""
    with running(progress):
        done = index.adopt(
            arguments.location("ROOT", root), arguments.text("--channel", channel), dry_run=dry_run
        )
        return AdoptResult(done.findings, done.files, done.applied, done.rebuilt)
