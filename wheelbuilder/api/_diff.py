"""`diff`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.api._smoke import kernel_choice
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline import diff as comparing
from wheelbuilder.records import alias
from wheelbuilder.reports.changes import Diff
from wheelbuilder.smoke.plan import DEFAULT_SECONDS


@dataclass(frozen=True)
class DiffResult(CommandResult):
    """`diff` has the `changes` and `regressions`, and gives them as text or Markdown."""

    diff: Diff

    @property
    def exit_code(self) -> int:
        """1 for a regression; else 3 if something failed with both wheels."""
        return self.diff.exit_code

    def _document(self) -> dict[str, Any]:
        return self.diff.to_json()


def without_aliases(wheels: Paths) -> list[Path]:
    """The given wheels but for `triton` aliases, which have nothing to compare or test."""
    with running(None):
        return alias.leave_out(arguments.paths("WHEEL", wheels))


def diff(
    old: StrPath,
    new: StrPath,
    *,
    pins: StrPath | None = None,
    targets: Texts = (),
    kernels: Texts = (),
    workloads: Paths = (),
    all_configs: bool = True,
    env: Texts = (),
    torch_from: StrPath | None = None,
    expect: StrPath | None = None,
    timeout: int = DEFAULT_SECONDS,
    max_new_spills: int = 32,
    assembly: StrPath | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
) -> DiffResult:
    """Compile the catalogue and the workloads with both wheels, and compare."""
    with running(progress):
        choice = kernel_choice(
            targets, kernels, workloads, all_configs, env, torch_from, expect, timeout
        )
        request = comparing.DiffRequest(
            old=arguments.path("OLD.whl", old),
            new=arguments.path("NEW.whl", new),
            max_new_spills=arguments.count("--max-new-spills", max_new_spills, least=0),
            assembly=arguments.optional_path("--assembly", assembly),
            fresh=fresh,
        )
        given = pin_sets.load(arguments.location("--pins", pins)) if pins else None
        return DiffResult(comparing.run(request, choice.smoker(given)))
