"""List what there is to build. With --json, it is a GitHub Actions matrix.

examples:
  wheelbuilder matrix
  wheelbuilder matrix --pins torch-2.9 --json
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_list(
        "--pins", "P", "a pin set or a folder of them (default: ./pins, or the shipped)"
    )
    parser.add_switch("--gpu", "one row for each wheel and GPU target")
    parser.runs(run)


def run(args: Args) -> Printout:
    """One row for each wheel: Pythons that share an abi3 wheel get the row of the first."""
    result = api.matrix(pins=args.pins, gpu=args.gpu, progress=to_stderr)
    jobs = result.to_json()["include"]
    columns = [key for key in jobs[0] if key != "pins"]  # `name` says the same, and is shorter
    rows = [[job[key] for key in columns] for job in jobs]
    return Printout(result, text.table([columns, *rows]))
