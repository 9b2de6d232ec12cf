"""Show what a bump does to users: instructions, spills, registers, files and symbol ceilings.

Exits with 1 if a kernel loses a native instruction, stops compiling or spills much more, or if a
workload stops working; and else with 3 if something fails with both wheels.

examples:
  wheelbuilder diff old/*.whl dist/*.whl --workload inductor --assembly listings
  wheelbuilder diff old/*.whl dist/*.whl
  wheelbuilder diff old/*.whl dist/*.whl --target gfx942 --markdown
"""

import argparse

from wheelbuilder import api
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout
from wheelbuilder.cli.smoke import add_plan_flags


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("old", metavar="OLD.whl")
    parser.add_argument("new", metavar="NEW.whl")
    # `old/*.whl dist/*.whl` also catches their aliases.
    parser.add_argument("more", nargs="*", help=argparse.SUPPRESS)
    parser.add_pins(None, "torch-2.9, without its workloads")
    add_plan_flags(parser)
    parser.add_argument(
        "--max-new-spills", metavar="N", type=int, default=32, help="in one kernel (default: 32)"
    )
    parser.add_argument(
        "--assembly", metavar="DIR", help="write both listings of each changed cell"
    )
    parser.add_switch("--fresh", "compile both wheels again, whatever the cache has")
    parser.add_switch("--markdown", "print Markdown for a pull request")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Compile the catalogue with both wheels, and compare."""
    if args.markdown and "json" in args:
        raise api.BadInput("--markdown would be ignored with --json", "Give one of them.")
    wheels = api.without_aliases([args.old, args.new, *args.more])
    if len(wheels) != 2:
        raise api.BadInput(
            f"diff compares two wheels, and was given {len(wheels)}",
            "Name one old and one new wheel, for the same Python.",
        )
    result = api.diff(
        wheels[0],
        wheels[1],
        pins=args.pins,
        targets=args.target,
        kernels=args.kernel,
        workloads=args.workload,
        all_configs=args.all_configs,
        env=args.env,
        torch_from=args.torch_from,
        expect=args.expect,
        timeout=args.timeout,
        max_new_spills=args.max_new_spills,
        assembly=args.assembly,
        fresh=args.fresh,
        progress=to_stderr,
    )
    return Printout(result, result.diff.to_markdown() if args.markdown else result.diff.to_text())
