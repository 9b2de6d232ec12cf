"""Show, check, bump, lock, import and export pin sets.

examples:
  wheelbuilder pins show --pins torch-2.14
  wheelbuilder pins check --offline
  wheelbuilder pins bump --to v3.5.1 --dry-run
  wheelbuilder pins bump --pr --report dist/*.smoke.json --report diff.json
  wheelbuilder pins lock --pins rocm-3.6
  wheelbuilder pins import ../pytorch
"""

from collections.abc import Callable

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli import pins_bump
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Args], Printout]) -> Parser:
        made = parser.subcommand(actions, name, run)
        made.add_pins()
        return made

    action("show", _show)
    action("check", _check).add_switch("--offline", "check only what needs no network")
    pins_bump.configure(action("bump", pins_bump.run))
    lock = action("lock", _lock)
    lock.add_switch("--upgrade", "solve every toolchain environment afresh")
    lock.add_switch("--toolchain-only", "leave Triton's wheels and archives as they are")
    lock.add_switch("--from-source", "lock the LLVM of a prebuilt release too")
    import_, export = action("import", _import), action("export", _export)
    for exchange in (import_, export):
        hint = "a PyTorch checkout (default: this folder)"
        exchange.add_argument("root", metavar="DIR", nargs="?", default=".", help=hint)
    export.add_switch("--legacy", "write triton-rocm.txt, as before torch 2.5")


def _show(args: Args) -> Printout:
    """Print a pin set, and the wheel that it gives."""
    result = api.pins_show(pins=args.pins, progress=to_stderr)
    pins = result.pins
    wheel, triton, rocm = pins.wheel, pins.triton, pins.rocm
    rows = [
        ("file", str(pins.path)),
        ("wheel", f"{pins.requirement} for {wheel.policy}"),
        ("pythons", " ".join(wheel.pythons)),
        ("targets", " ".join(target.name for target in wheel.targets)),
        ("triton", f"{triton.version}, {triton.branch} of {triton.repository}"),
        ("commit", f"{triton.commit} ({pins.route})"),
        ("rocm", f"{rocm.version}, bundle {rocm.bundle}"),
        ("image", pins.image),
    ]
    return Printout(result, text.table(rows))


def _check(args: Args) -> Printout:
    """Check a pin set against its repository and its locks."""
    result = api.pins_check(pins=args.pins, offline=args.offline, progress=to_stderr)
    findings.annotate(result.findings, result.pins.name)
    parts = [text.table(list(result.checks.items()))]
    if result.behind is not None:
        goal = result.pins.triton.branch
        if result.pins.triton.follow == "tags":
            goal = f"the newest release on {goal}"
        parts.append(f"{text.plural(result.behind, 'commit')} behind {goal}")
    return Printout(result, lines(*parts, findings.render(result.findings)))


def _lock(args: Args) -> Printout:
    """Lock whatever a pin set needs and lacks: toolchain, prebuilt wheels, LLVM archives."""
    result = api.pins_lock(
        pins=args.pins,
        upgrade=args.upgrade,
        toolchain_only=args.toolchain_only,
        from_source=args.from_source,
        progress=to_stderr,
    )
    return _written(result)


def _import(args: Args) -> Printout:
    """Take the commit and version from PyTorch's pin files."""
    return _written(api.pins_import(args.root, pins=args.pins, progress=to_stderr))


def _export(args: Args) -> Printout:
    """Write the commit and version as PyTorch's pin files."""
    return _written(
        api.pins_export(args.root, pins=args.pins, legacy=args.legacy, progress=to_stderr)
    )


def _written(result: api.PinsWriteResult) -> Printout:
    shown = lines(*(f"wrote {path}" for path in result.files))
    return Printout(result, shown or "nothing to change")
