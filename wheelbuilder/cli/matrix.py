"""List what there is to build. With --json, it is a GitHub Actions matrix.

examples:
  wheelbuilder matrix
  wheelbuilder matrix --pins torch-2.9 --json
"""

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import text
from wheelbuilder.cli.common import Args, Outcome, Parser
from wheelbuilder.rewrite import assemble


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_list("--pins", "P", "a pin file or a shipped name (default: every shipped set)")
    parser.add_switch("--gpu", "one row for each wheel and GPU target")
    parser.runs(run)


def run(args: Args) -> Outcome:
    """One row for each wheel: Pythons that share an abi3 wheel get the row of the first."""
    rows = []
    for given in dict.fromkeys(args.pins or pin_sets.shipped_names()):
        pins = pin_sets.load(given)
        python_by_wheel: dict[str, str] = {}
        for python in pins.wheel.pythons:
            python_by_wheel.setdefault(str(assemble.wheel_name(pins, python)), python)
        for wheel, python in python_by_wheel.items():
            row = {"pins": given, "name": pins.name, "python": python, "route": pins.route}
            row |= {"rocm": pins.rocm.version, "wheel": wheel}
            rows += [{**row, "target": t.name} for t in pins.wheel.targets] if args.gpu else [row]
    shown = [key for key in rows[0] if key != "pins"]
    return Outcome({"include": rows}, text.table([shown, *([r[k] for k in shown] for r in rows)]))
