"""`diff`."""

from dataclasses import dataclass
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath, Texts
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.api._smoke import kernel_choice
from wheelbuilder.base import errors
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline import diff as comparing
from wheelbuilder.pipeline.smoke_run import DEFAULT_SECONDS
from wheelbuilder.reports.changes import Diff


@dataclass(frozen=True)
class DiffResult(CommandResult):
    """`diff` has the `changes` and `regressions`, and gives them as text or Markdown."""

    diff: Diff

    @property
    def exit_code(self) -> int:
        """1 if there is a regression."""
        return errors.FAILED if self.diff.regressions else errors.PASSED

    def _document(self) -> dict[str, Any]:
        return self.diff.to_json()


def diff(
    old: StrPath,
    new: StrPath,
    *,
    pins: StrPath = pin_sets.DEFAULT,
    targets: Texts = (),
    kernels: Texts = (),
    expect: StrPath | None = None,
    timeout: int = DEFAULT_SECONDS,
    max_new_spills: int = 32,
    progress: Progress | None = None,
) -> DiffResult:
    """Compile the catalogue with both wheels, and compare."""
    with running(progress):
        found = comparing.run(
            arguments.path("OLD.whl", old),
            arguments.path("NEW.whl", new),
            kernel_choice(targets, kernels, expect, timeout).smoker(
                pin_sets.load(arguments.location("--pins", pins))
            ),
            arguments.count("--max-new-spills", max_new_spills, least=0),
        )
        return DiffResult(found)
