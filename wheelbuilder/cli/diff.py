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
from wheelbuilder.cli.common import Args, Parser, Printout, call


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.declare(api.diff)
    # `old/*.whl dist/*.whl` also catches their aliases.
    parser.add_argument("more", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--markdown", action="store_true", help="print Markdown for a pull request")
    parser.set_defaults(run=_run)


def _run(args: Args) -> Printout:
    if args.markdown and "json" in args:
        raise api.BadInput("--markdown would be ignored with --json", "Give one of them.")
    wheels = api.without_aliases([args.old, args.new, *args.more])
    if len(wheels) != 2:
        raise api.BadInput(
            f"diff compares two wheels, and was given {len(wheels)}",
            "Name one old and one new wheel, for the same Python.",
        )
    result = call(api.diff, {**vars(args), "old": wheels[0], "new": wheels[1]})
    return Printout(result, result.diff.to_markdown() if args.markdown else result.diff.to_text())
