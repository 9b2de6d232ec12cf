"""`report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath
from wheelbuilder.api._result import ReportsResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline.report import merge_into


@dataclass(frozen=True)
class ReportResult(ReportsResult):
    """One merged report of each kind, and the files that were written."""

    files: tuple[Path, ...]

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "reports": [report.to_json() for report in self.reports],
            "files": [str(path) for path in self.files],
        }


def report(
    files: Paths, *, out: StrPath | None = None, progress: Progress | None = None
) -> ReportResult:
    """Merge one wheel's reports into JSON, JUnit and HTML. A wheel stands for those beside it."""
    with running(progress):
        paths = arguments.paths("FILE", files, required=True)
        folder = arguments.optional_path("--out", out) or paths[0].parent
        reports, written = merge_into(folder, paths)
        return ReportResult(tuple(reports), tuple(written))
