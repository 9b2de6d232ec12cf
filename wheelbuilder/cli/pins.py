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
from dataclasses import asdict, replace
from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import CouldNotRun
from wheelbuilder.bump import locks, prebuilt, pytorch
from wheelbuilder.bump.check import Checker
from wheelbuilder.cli import pins_bump
from wheelbuilder.cli.common import Args, Outcome, Parser, lines
from wheelbuilder.origins import upstream
from wheelbuilder.pins import Pins, read, tree
from wheelbuilder.pins.edit import PinFile, save
from wheelbuilder.reports import findings
from wheelbuilder.toolchain import recipes


def configure(parser: Parser) -> None:
    """Declare the command."""
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Args], Outcome]) -> Parser:
        made = parser.subcommand(actions, name, run)
        made.add_pins()
        return made

    action("show", _show)
    action("check", _check).add_switch("--offline", "check only what needs no network")
    pins_bump.configure(action("bump", pins_bump.run))
    lock = action("lock", _lock)
    lock.add_switch("--upgrade", "solve every toolchain environment afresh")
    lock.add_switch("--toolchain-only", "leave Triton's wheels and archives as they are")
    for exchange in (action("import", _import), export := action("export", _export)):
        hint = "a PyTorch checkout (default: this folder)"
        exchange.add_argument(
            "root", metavar="DIR", type=Path, nargs="?", default=Path(), help=hint
        )
    export.add_switch("--legacy", "write triton-rocm.txt, as before torch 2.5")


def _show(args: Args) -> Outcome:
    """Print a pin set, and the wheel that it gives."""
    pins = pin_sets.load(args.pins)
    wheel, triton, rocm = pins.wheel, pins.triton, pins.rocm
    targets, repository = [target.name for target in wheel.targets], text.redact(triton.repository)
    data = {
        "ok": True,
        "name": pins.name,
        "path": str(pins.path),
        "version": pins.version,
        "requirement": pins.requirement,
        "route": pins.route,
        "wheel": {**asdict(wheel), "targets": targets},
        "triton": {
            **asdict(triton),
            "repository": repository,
            "patches": list(map(str, triton.patches)),
        },
        "rocm": {"version": rocm.version, "bundle": rocm.bundle, "torch": rocm.torch},
        "image": pins.image,
    }
    rows = [
        ("file", str(pins.path)),
        ("wheel", f"{pins.requirement} for {wheel.policy}"),
        ("pythons", " ".join(wheel.pythons)),
        ("targets", " ".join(targets)),
        ("triton", f"{triton.version}, {triton.branch} of {repository}"),
        ("commit", f"{triton.commit} ({pins.route})"),
        ("rocm", f"{rocm.version}, bundle {rocm.bundle}"),
        ("image", pins.image),
    ]
    return Outcome(data, text.table(rows))


def _check(args: Args) -> Outcome:
    """Check a pin set against its repository and its locks."""
    pins, store = pin_sets.load(args.pins), Cache.default()
    with upstream.opened(pins.triton.repository, store, offline=args.offline) as history:
        checked = Checker(pins, history, store, args.offline).run()
    findings.annotate(checked.findings, pins.name)
    code = findings.exit_code(checked.findings)
    data = {
        "ok": not code,
        "checks": checked.outcomes,
        "behind": checked.behind,
        "findings": [finding.to_json() for finding in checked.findings],
    }
    lag = (
        ""
        if checked.behind is None
        else f"{text.plural(checked.behind, 'commit')} behind {pins.triton.branch}"
    )
    return Outcome(
        data,
        lines(text.table(list(checked.outcomes.items())), lag, findings.render(checked.findings)),
        code,
    )


def _lock(args: Args) -> Outcome:
    """Lock whatever a pin set needs and lacks: toolchain, prebuilt wheels, LLVM archives."""
    file, store = PinFile.at(read.locate(args.pins)), Cache.default()
    pins = file.pins if args.toolchain_only else _with_triton_locks(file.pins, store)
    wanted = recipes.needed_by(pins) if args.upgrade else locks.stale_environments(pins)
    changes = {pins.lock: locks.toolchain(pins, wanted, store)} if wanted else {}
    return _saved({**changes, file.path: file.with_pins(pins).content})


def _with_triton_locks(pins: Pins, store: Cache) -> Pins:
    """A prebuilt pin set builds without its archives, so it is locked without the repository."""
    triton = pins.triton
    if wheels := triton.usable_prebuilt:
        pins = replace(pins, triton=replace(triton, prebuilt=prebuilt.completed(pins, wheels)))
    try:
        with upstream.opened(triton.repository, store) as history:
            commit = history.resolve(triton.commit)
            archives = locks.archives(tree.archives(history.reader(commit), commit), pins, store)
            wheels = pins.triton.usable_prebuilt or prebuilt.for_commit(pins, history, store)
    except CouldNotRun as error:
        if not wheels:
            raise
        console.warn(f"the LLVM archives, which only --from-source needs, were not locked: {error}")
        return pins
    return replace(pins, triton=replace(triton, archives=archives, prebuilt=wheels))


def _import(args: Args) -> Outcome:
    """Take the commit and version from PyTorch's pin files."""
    file = PinFile.at(read.locate(args.pins))
    return _saved({file.path: file.with_pins(pytorch.imported(file.pins, args.root)).content})


def _export(args: Args) -> Outcome:
    """Write the commit and version as PyTorch's pin files."""
    return _saved(pytorch.exported(pin_sets.load(args.pins), args.root, legacy=args.legacy))


def _saved(contents: dict[Path, bytes]) -> Outcome:
    written = list(map(str, save(contents)))
    shown = lines(*(f"wrote {path}" for path in written)) or "nothing to change"
    return Outcome({"ok": True, "changed": bool(written), "files": written}, shown)
