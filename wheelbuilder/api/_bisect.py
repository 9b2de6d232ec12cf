"""`bisect`."""

from dataclasses import asdict, dataclass
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._build import builder_for
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.api._smoke import kernel_choice
from wheelbuilder.base import errors
from wheelbuilder.base.console import Progress
from wheelbuilder.bisection.search import CommitVerdict
from wheelbuilder.origins.upstream import Commit
from wheelbuilder.pipeline import culprit
from wheelbuilder.pipeline.inputs import BuildRequest
from wheelbuilder.smoke.plan import DEFAULT_SECONDS


@dataclass(frozen=True)
class TestedCommit:
    """A commit that the search tried."""

    commit: str
    verdict: CommitVerdict
    why: str


@dataclass(frozen=True)
class BisectResult(CommandResult):
    """`suspects` is the first bad commit; or several, if skipped commits hide which it is."""

    suspects: tuple[Commit, ...]
    only_moved_llvm: bool
    tested: tuple[TestedCommit, ...]

    @property
    def culprit(self) -> Commit | None:
        """The first bad commit, if the search could single it out."""
        return self.suspects[0] if len(self.suspects) == 1 else None

    @property
    def exit_code(self) -> int:
        """1 if there is no single culprit."""
        return errors.PASSED if self.culprit else errors.FAILED

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "culprit": self.culprit.id if self.culprit else None,
            "suspects": [{"commit": each.id, "subject": each.subject} for each in self.suspects],
            "only_moved_llvm": self.only_moved_llvm,
            "tested": [asdict(each) for each in self.tested],
        }


def bisect(
    command: Texts = (),
    *,
    good: str,
    bad: str,
    pins: StrPath = pin_sets.DEFAULT,
    llvm: StrPath | None = None,
    engine: str = "auto",
    bundle: str | None = None,
    jobs: int | None = None,
    targets: Texts = (),
    kernels: Texts = (),
    workloads: Paths = (),
    all_configs: bool = True,
    env: Texts = (),
    torch_from: StrPath | None = None,
    expect: StrPath | None = None,
    timeout: int = DEFAULT_SECONDS,
    build: bool = False,
    restart: bool = False,
    progress: Progress | None = None,
) -> BisectResult:
    """Find the Triton commit that broke the build's gates, or `command`."""
    with running(progress):
        request = culprit.BisectRequest(
            good=arguments.text("--good", good),
            bad=arguments.text("--bad", bad),
            command=arguments.command_line("COMMAND", command),
            build=build,
            restart=restart,
        )
        choice = kernel_choice(
            targets, kernels, workloads, all_configs, env, torch_from, expect, timeout
        )
        if request.command:
            for_gates = {
                "--target": targets,
                "--kernel": kernels,
                "--workload": workloads,
                "--no-all-configs": not all_configs,
                "--env": env,
                "--torch-from": torch_from,
                "--expect": expect,
                "--timeout": timeout != DEFAULT_SECONDS,
            }
            arguments.refuse_unused("with a COMMAND", "Leave out one or the other.", for_gates)
        if request.command and not build:
            for_build = {
                "--llvm": llvm,
                "--engine": engine != "auto",
                "--bundle": bundle,
                "--jobs": jobs,
            }
            arguments.refuse_unused("when nothing is built", "Add --build.", for_build)
        if not request.command:
            remedy = "Leave it out: each commit is then built anyway."
            arguments.refuse_unused("without a COMMAND", remedy, {"--build": build})
        loaded = pin_sets.load(arguments.location("--pins", pins))
        # The search compiles the chosen kernels itself, so the builds leave that gate out.
        each_build = BuildRequest(from_source=True, smoke=False)
        builder = builder_for(loaded, each_build, llvm, engine, bundle, jobs)
        found = culprit.find(request, builder, choice.smoker(loaded))
        tested = tuple(
            TestedCommit(commit, verdict, why) for commit, (verdict, why) in found.verdicts.items()
        )
        return BisectResult(found.suspects, found.only_moved_llvm, tested)
