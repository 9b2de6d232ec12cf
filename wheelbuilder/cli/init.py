"""Write a pin file and GitHub workflows into a repository of your own. Needs no network.

examples:
  wheelbuilder init
  wheelbuilder init ../wheels --pins torch-2.14
  wheelbuilder init --source git+https://git.example/tools/wheelbuilder@v1 --force
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("folder", metavar="DIR", nargs="?", default=".", help="default: here")
    parser.add_argument(
        "--pins",
        metavar="NAME",
        help="the shipped set to start from (default: torch-2.9, if pins/ has none)",
    )
    parser.add_argument(
        "--source",
        help="where the workflows get wheelbuilder: a URL for pip, wheelbuilder==VERSION or ./PATH "
        "(default: where this copy came from)",
    )
    parser.add_switch("--force", "replace workflows that differ; never a pin file")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Write the files, and say what is left to do."""
    result = api.init(
        args.folder, pins=args.pins, source=args.source, force=args.force, progress=to_stderr
    )
    return Printout(
        result,
        lines(
            text.table([(action, name) for name, action in result.files.items()]),
            f"The workflows install wheelbuilder from {result.source}",
            "Next: commit these, and make the settings in wheelbuilder's docs/adopting.md.",
        ),
    )
