"""Show what a bump does to users: instructions, spills, registers, files and symbol ceilings.

Exits with 1 if a kernel loses a native instruction, stops compiling, or spills much more.

examples:
  wheelbuilder diff old/*.whl dist/*.whl
  wheelbuilder diff old/*.whl dist/*.whl --target gfx942 --markdown
"""

from wheelbuilder import api
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout
from wheelbuilder.cli.smoke import add_plan_flags


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("old", metavar="OLD.whl")
    parser.add_argument("new", metavar="NEW.whl")
    parser.add_pins()
    add_plan_flags(parser)
    parser.add_argument(
        "--max-new-spills", metavar="N", type=int, default=32, help="in one kernel (default: 32)"
    )
    parser.add_switch("--markdown", "print Markdown for a pull request")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Compile the catalogue with both wheels, and compare."""
    result = api.diff(
        args.old,
        args.new,
        pins=args.pins,
        targets=args.target,
        kernels=args.kernel,
        expect=args.expect,
        timeout=args.timeout,
        max_new_spills=args.max_new_spills,
        progress=to_stderr,
    )
    return Printout(result, result.diff.to_markdown() if args.markdown else result.diff.to_text())
