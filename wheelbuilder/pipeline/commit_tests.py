"""The tests that `bisect` can put a commit to: build and smoke, or the user's command."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import console, errors, process
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun
from wheelbuilder.bisection.search import Verdict
from wheelbuilder.bump import move
from wheelbuilder.origins.upstream import Upstream
from wheelbuilder.pipeline.build import Builder
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.reports.findings import Finding, Severity

SKIP = 125  # as for `git bisect run`


@dataclass(frozen=True)
class Tester:
    """With a `command`, a commit is built first only if `build` is set."""

    upstream: Upstream
    builder: Builder
    smoker: Smoker
    command: Sequence[str] = ()
    build: bool = False

    def __call__(self, commit: str) -> tuple[Verdict, str]:
        """Judge one commit."""
        if self.command and not self.build:
            return self._run_command(commit, {})
        try:
            pins = move.at_commit(
                self.builder.pins, commit, self.upstream, self.builder.toolchain.cache
            )
            result = replace(self.builder, pins=pins).build(pins.wheel.default_python)
        except (CheckFailed, BadInput) as error:
            return Verdict.SKIP, error.cause
        if result.path is None:
            return Verdict.SKIP if self.command else Verdict.BAD, _first_error(result.findings)
        if self.command:
            return self._run_command(commit, {"WHEELBUILDER_WHEEL": str(result.path)})
        report = self.smoker.compile_wheel(result.path)
        return (
            (Verdict.GOOD, "it builds and passes")
            if report.ok
            else (Verdict.BAD, _first_error(report.findings))
        )

    def _run_command(self, commit: str, extra: dict[str, str]) -> tuple[Verdict, str]:
        program = shutil.which(self.command[0])
        argv = [Path(program).absolute() if program else self.command[0], *self.command[1:]]
        with self.builder.toolchain.cache.scratch() as scratch:
            self.upstream.git.run("worktree", "prune")
            self.upstream.git.run(
                "worktree", "add", "--quiet", "--detach", scratch / "triton", commit
            )
            fresh = {"TRITON_CACHE_DIR": str(scratch / "kernels"), "WHEELBUILDER_COMMIT": commit}
            env = process.environment(**fresh, **extra)
            code = process.stream(argv, console.say, env=env, cwd=scratch / "triton")
        why = f"the command {process.ending(code)}"
        if code == errors.COULD_NOT_RUN:
            raise CouldNotRun(why, "Fix what it lacks.")
        verdicts: dict[int, Verdict] = {0: Verdict.GOOD, SKIP: Verdict.SKIP}
        return verdicts.get(code, Verdict.BAD), why


def _first_error(findings: Sequence[Finding]) -> str:
    found = (finding for finding in findings if finding.severity == Severity.ERROR)
    return next((f"{f.file}: {f.message}" for f in found), "a gate failed")
