"""Find the Triton commit that broke the build's gates, or your own command.

A command runs in a checkout of each commit. It exits with 0 for good, 125 to skip, 3 to be tried
again, and anything else for bad. An interrupted search resumes when it is run again.

examples:
  wheelbuilder bisect --good v3.5.0 --bad release/3.5.x --target gfx942 --kernel attention
  wheelbuilder bisect --good 1a2b3c4 --bad 5d6e7f8 --build -- ./check-wheel.sh
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.build import add_builder_flags
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.cli.smoke import add_plan_flags


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("--good", metavar="A", required=True, help="a commit that works")
    parser.add_argument("--bad", metavar="B", required=True, help="a later one that does not")
    parser.add_pins()
    add_builder_flags(parser)
    add_plan_flags(parser)
    parser.add_switch("--build", "build each commit first, and give COMMAND $WHEELBUILDER_WHEEL")
    parser.add_switch("--restart", "forget the verdicts of an interrupted search")
    parser.add_argument("command", metavar="COMMAND", nargs="*", help="after --")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Search."""
    result = api.bisect(
        args.command,
        good=args.good,
        bad=args.bad,
        pins=args.pins,
        llvm=args.llvm,
        engine=args.engine,
        bundle=args.bundle,
        jobs=args.jobs,
        targets=args.target,
        kernels=args.kernel,
        workloads=args.workload,
        all_configs=args.all_configs,
        env=args.env,
        torch_from=args.torch_from,
        expect=args.expect,
        timeout=args.timeout,
        build=args.build,
        restart=args.restart,
        progress=to_stderr,
    )
    return Printout(result, _describe(result))


def _describe(result: api.BisectResult) -> str:
    listed = [f"  {commit.id} {text.one_line(commit.subject)}" for commit in result.suspects]
    if result.culprit is None:
        return lines("Skipped commits hide which of these is the first bad one:", *listed)
    reasons = {tested.commit: tested.why for tested in result.tested}
    parts = ["The first bad commit is", *listed, f"  {text.one_line(reasons[result.culprit.id])}"]
    if result.only_moved_llvm:
        parts.append("It only moved the LLVM pin: look for the fault in LLVM's history.")
    return lines(*parts)
