"""Turn a pin set into a wheel. It reaches --out only after the audit, load and smoke gates.

examples:
  wheelbuilder build
  wheelbuilder build --pins torch-2.14 --python 3.12 --python 3.13
  wheelbuilder build --source ../triton --engine podman
  wheelbuilder build --bundle full --rocm /opt/rocm
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.cli.smoke import add_torch_flag
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_pins()
    parser.add_list("--python", "3.N", "default: the running one")
    parser.add_switch("--from-source", "compile Triton even if the pin set locks a prebuilt wheel")
    parser.add_argument("--source", metavar="DIR", help="compile this Triton tree")
    add_builder_flags(parser)
    parser.add_argument("--rocm", metavar="PREFIX", help="bundle from this ROCm install")
    add_torch_flag(parser)
    parser.add_switch("--no-smoke", "skip the compile tier")
    parser.add_argument("--out", metavar="DIR", default="dist", help="default: dist")
    parser.runs(run)


def add_builder_flags(parser: Parser) -> None:
    """Add the flags that say how to compile, wherever a wheel is built."""
    parser.add_argument("--llvm", metavar="DIR", help="compile against this LLVM")
    parser.add_argument(
        "--engine",
        choices=("auto", *api.ENGINES),
        default="auto",
        help="default: the first that works",
    )
    parser.add_argument("--bundle", choices=api.BUNDLES, help="default: the pin set's")
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=int,
        help="default: what the memory holds; at most the CPUs",
    )


def run(args: Args) -> Printout:
    """Build for each Python, stopping at the first that fails."""
    result = api.build(
        pins=args.pins,
        pythons=args.python,
        from_source=args.from_source,
        source=args.source,
        llvm=args.llvm,
        engine=args.engine,
        bundle=args.bundle,
        jobs=args.jobs,
        rocm=args.rocm,
        smoke=not args.no_smoke,
        torch_from=args.torch_from,
        env=args.env,
        out=args.out,
        progress=to_stderr,
    )
    paragraphs = [_describe(wheel, result) for wheel in result.wheels]
    if result.alias:
        paragraphs.append(f"{result.alias}  an alias, for packages that require `triton`")
    return Printout(result, "\n\n".join(paragraphs))


def _describe(wheel: api.BuiltWheel, result: api.BuildResult) -> str:
    findings.annotate(wheel.findings, wheel.name)
    outcomes = {str(kind): report.verdict for kind, report in wheel.verdict.reports.items()}
    gates = ", ".join(
        f"{gate} {outcomes.get(gate, 'not run')}" for gate in ("audit", "load", "smoke")
    )
    if wheel.path is None:
        return lines(findings.render(wheel.findings), gates, f"{wheel.name} was not written")
    if wheel.cached:
        gates += " (from the cache)"
    closing = f"{wheel.path}  {text.size(result.sizes[wheel.path])}  sha256 {wheel.sha256}"
    return lines(findings.render(wheel.findings), gates, closing)
