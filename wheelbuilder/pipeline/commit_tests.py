"""The tests that `bisect` can put a commit to: build and smoke, or the user's command."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import console, errors, process
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun, NotThere
from wheelbuilder.bisection.search import CommitVerdict
from wheelbuilder.bump import move
from wheelbuilder.origins.upstream import Upstream
from wheelbuilder.pins import tree
from wheelbuilder.pipeline.build import Builder
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.reports.findings import Finding, Severity
from wheelbuilder.reports.report import Outcome

SKIP = 125  # as for `git bisect run`


@dataclass(frozen=True)
class Tester:
    """With a `command`, a commit is built first only if `build` is set."""

    upstream: Upstream
    builder: Builder
    smoker: Smoker
    command: Sequence[str] = ()
    build: bool = False

    def __call__(self, commit: str) -> tuple[CommitVerdict, str]:
        """Judge one commit."""
        if self.command and not self.build:
            return self._run_command(commit, {})
        try:
            pins = move.at_commit(
                self.builder.pins, commit, self.upstream, self.builder.toolchain.cache
            )
            built = replace(self.builder, pins=pins).build(pins.wheel.default_python)
        except (CheckFailed, BadInput) as error:
            # A commit that does not compile cannot be tested.
            return CommitVerdict.SKIP, error.cause
        except NotThere as error:
            wanted = tree.archives(self.upstream.reader(commit), commit)
            if error.file not in (archive.file for archive in wanted):
                raise  # every commit needs that file, so skipping would only hide the cause
            return CommitVerdict.SKIP, f"{error.file} is gone from upstream and every mirror"
        if built.path is None:
            # Without a command the gates are the test. With one, they only stand in its way.
            verdict = CommitVerdict.SKIP if self.command else CommitVerdict.BAD
            return verdict, _first_error(built.findings)
        if self.command:
            return self._run_command(commit, {"WHEELBUILDER_WHEEL": str(built.path)})
        report = self.smoker.compile_wheel(built.path).report
        if report.verdict == Outcome.INCOMPLETE:  # no verdict on the commit, nor on any other
            why = next(f for f in report.findings if f.severity == Severity.NOT_RUN)
            raise CouldNotRun(why.message, why.remedy)
        if report.ok:
            return CommitVerdict.GOOD, "it builds and passes"
        return CommitVerdict.BAD, _first_error(report.findings)

    def _run_command(self, commit: str, extra: dict[str, str]) -> tuple[CommitVerdict, str]:
        # The command runs in the checkout, and `./check.sh` is meant from the user's folder.
        program = shutil.which(self.command[0])
        argv = [Path(program).absolute() if program else self.command[0], *self.command[1:]]
        with self.builder.toolchain.cache.scratch() as scratch:
            self.upstream.git.run("worktree", "prune")
            self.upstream.git.run(
                "worktree", "add", "--quiet", "--detach", scratch / "triton", commit
            )
            # Kernels that an earlier commit compiled would hide this one's fault.
            fresh = {"TRITON_CACHE_DIR": str(scratch / "kernels"), "WHEELBUILDER_COMMIT": commit}
            env = process.environment(**fresh, **extra)
            code = process.stream(argv, console.say, env=env, cwd=scratch / "triton")
        why = f"the command {process.ending(code)}"
        if code == errors.COULD_NOT_RUN:
            raise CouldNotRun(why, "Fix what it lacks.")
        verdicts = {0: CommitVerdict.GOOD, SKIP: CommitVerdict.SKIP}
        return verdicts.get(code, CommitVerdict.BAD), why


def _first_error(findings: Sequence[Finding]) -> str:
    for finding in findings:
        if finding.severity == Severity.ERROR:
            return f"{finding.file}: {finding.message}"
    return "a gate failed"
