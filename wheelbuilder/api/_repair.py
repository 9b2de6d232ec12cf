"""`repair`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts, Waivers
from wheelbuilder.api._audit import audit_options
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base.console import Progress, warn
from wheelbuilder.base.errors import BadInput
from wheelbuilder.pins import values
from wheelbuilder.pipeline import repair as repairing
from wheelbuilder.reports.report import Report
from wheelbuilder.rewrite.changes import Change
from wheelbuilder.rewrite.repair import RepairRequest


@dataclass(frozen=True)
class RepairResult(CommandResult):
    """The audit of the repaired wheel. `path` is None if it failed, and nothing was written."""

    report: Report
    path: Path | None
    changes: tuple[Change, ...] = ()
    """What differs from the input; if nothing was written, what was tried."""
    warnings: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """The audit's."""
        return self.report.exit_code

    def _document(self) -> dict[str, Any]:
        return {
            **self.report.to_json(),
            "path": str(self.path) if self.path else None,
            "changes": [{**asdict(c), "action": c.action.value} for c in self.changes],
            "warnings": list(self.warnings),
        }


def repair(
    wheel: StrPath,
    *,
    out: StrPath,
    name: str | None = None,
    version: str | None = None,
    policy: str | None = None,
    lib_dirs: Paths = (),
    add: Texts = (),
    remove: Texts = (),
    strip: bool = False,
    torch: StrPath | None = None,
    max_size_mb: float | None = None,
    exclude: Texts = (),
    waive: Waivers = (),
    progress: Progress | None = None,
) -> RepairResult:
    """Write a repaired copy of a wheel into `out`, if the copy passes the audit."""
    with running(progress):
        source, folder = arguments.path("WHEEL", wheel), arguments.path("--out", out)
        options = audit_options(policy, torch, max_size_mb, exclude, waive)
        request = RepairRequest(
            name=arguments.optional_text("--name", name, values.project),
            version=arguments.optional_text("--version", version, values.any_version),
            policy=options.policy,
            lib_dirs=_library_folders(lib_dirs),
            add=arguments.texts("--add", add),
            exclude=options.exclude,
            remove=arguments.texts("--remove", remove),
            strip_tool=repairing.strip_tool(source) if strip else None,
            waivers=options.waivers,
        )
        outcome = repairing.run(source, folder, request, options)
        for warning in outcome.warnings:
            warn(warning)
        path = folder / outcome.report.wheel if outcome.report.ok else None
        return RepairResult(outcome.report, path, outcome.changes, outcome.warnings)


def _library_folders(given: Paths) -> list[Path]:
    folders = arguments.paths("--lib-dir", given)
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"--lib-dir {folder} is not a folder", "Check the path.")
    return folders
