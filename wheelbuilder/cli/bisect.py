"""Find the Triton commit that broke the build's gates, or your own command.

A command runs in a checkout of each commit. It exits with 0 for good, 125 to skip, 3 to be tried
again, and anything else for bad. An interrupted search resumes when it is run again.

examples:
  wheelbuilder bisect --good v3.5.0 --bad release/3.5.x --target gfx942 --kernel attention
  wheelbuilder bisect --good 1a2b3c4 --bad 5d6e7f8 --build -- ./check-wheel.sh
"""

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import cache, errors, text
from wheelbuilder.bisection.search import Bisection, Search
from wheelbuilder.cli.build import add_builder_flags, builder_for
from wheelbuilder.cli.common import Args, Outcome, Parser, lines
from wheelbuilder.cli.smoke import add_plan_flags, smoker_for
from wheelbuilder.origins import upstream
from wheelbuilder.pipeline.commit_tests import Tester
from wheelbuilder.pipeline.inputs import BuildRequest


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


def run(args: Args) -> Outcome:
    """Search."""
    pins = pin_sets.load(args.pins)
    builder, smoker = (
        builder_for(args, pins, BuildRequest(from_source=True, smoke=False)),
        smoker_for(args, pins),
    )
    store = builder.toolchain.cache
    with upstream.opened(pins.triton.repository, store, use="bisect") as history:
        good, bad = history.resolve(args.good), history.resolve(args.bad)
        key = cache.key(
            good, bad, builder.pins, builder.request, smoker.plan, args.command, args.build
        )
        state = store.folder("bisect") / f"{key}.json"
        if args.restart:
            state.unlink(missing_ok=True)
        tester = Tester(history, builder, smoker, args.command, args.build)
        found = Search(history, tester, state).run(good, bad)
    single = len(found.suspects) == 1
    data = {
        "ok": single,
        "culprit": found.suspects[0].id if single else None,
        "suspects": [{"commit": commit.id, "subject": commit.subject} for commit in found.suspects],
        "only_moved_llvm": found.only_moved_llvm,
        "tested": [
            {"commit": c, "verdict": v, "why": why} for c, (v, why) in found.verdicts.items()
        ],
    }
    return Outcome(data, _describe(found), errors.PASSED if single else errors.FAILED)


def _describe(found: Bisection) -> str:
    listed = [f"  {commit.id} {text.one_line(commit.subject)}" for commit in found.suspects]
    if listed[1:]:
        return lines("Skipped commits hide which of these is the first bad one:", *listed)
    why = text.one_line(found.verdicts[found.suspects[0].id][1])
    llvm = (
        "It only moved the LLVM pin: look for the fault in LLVM's history." * found.only_moved_llvm
    )
    return lines("The first bad commit is", *listed, f"  {why}", llvm)
