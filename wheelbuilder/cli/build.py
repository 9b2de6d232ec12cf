"""Turn a pin set into a wheel. It reaches --out only after the audit, load and smoke gates.

examples:
  wheelbuilder build
  wheelbuilder build --pins torch-2.14 --python 3.12 --python 3.13
  wheelbuilder build --source ../triton --engine podman
  wheelbuilder build --bundle full --rocm /opt/rocm
"""

from dataclasses import replace
from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import errors, text
from wheelbuilder.cli.common import Args, Outcome, Parser, checked, lines, positive
from wheelbuilder.pins import Pins, values
from wheelbuilder.pins.model import BUNDLES
from wheelbuilder.pipeline import build, delivery
from wheelbuilder.pipeline.inputs import BuildRequest
from wheelbuilder.reports import findings
from wheelbuilder.sandbox import ENGINES


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_pins()
    parser.add_list("--python", "3.N", "default: the running one", checked(values.python))
    parser.add_switch("--from-source", "compile Triton even if the pin set locks a prebuilt wheel")
    parser.add_argument("--source", metavar="DIR", type=Path, help="compile this Triton tree")
    add_builder_flags(parser)
    parser.add_argument("--rocm", metavar="PREFIX", type=Path, help="bundle from this ROCm install")
    parser.add_switch("--no-smoke", "skip the compile tier")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("dist"), help="default: dist"
    )
    parser.runs(run)


def add_builder_flags(parser: Parser) -> None:
    """Add the flags that say how to compile, wherever a wheel is built."""
    parser.add_argument("--llvm", metavar="DIR", type=Path, help="compile against this LLVM")
    parser.add_argument(
        "--engine", choices=("auto", *ENGINES), default="auto", help="default: the first that works"
    )
    parser.add_argument("--bundle", choices=BUNDLES, help="default: the pin set's")
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive,
        help="default: what the memory holds; at most the CPUs",
    )


def builder_for(args: Args, pins: Pins, request: BuildRequest) -> build.Builder:
    """What those flags ask for."""
    request = replace(request, llvm=args.llvm, jobs=args.jobs)
    return build.Builder.of(pins, request, args.engine, args.bundle)


def run(args: Args) -> Outcome:
    """Build for each Python, stopping at the first that fails."""
    request = BuildRequest(args.from_source, args.source, rocm=args.rocm, smoke=not args.no_smoke)
    builder = builder_for(args, pin_sets.load(args.pins), request)
    results = delivery.build_into(builder, args.python, args.out)
    passed = all(result.path for result in results)
    data = {"ok": passed, "wheels": list(map(_document, results))}
    return Outcome(
        data, "\n\n".join(map(_describe, results)), errors.PASSED if passed else errors.FAILED
    )


def _document(result: build.BuiltWheel) -> dict[str, object]:
    return {
        "name": result.name,
        "path": str(result.path) if result.path else None,
        "sha256": result.sha256 if result.path else None,
        "size": result.path.stat().st_size if result.path else None,
        "cached": result.cached,
        "waived": result.verdict.waived,
        "findings": [finding.to_json() for finding in result.findings],
        "reports": {kind: report.to_json() for kind, report in result.verdict.reports.items()},
    }


def _describe(result: build.BuiltWheel) -> str:
    found = result.findings
    findings.annotate(found, result.name)
    verdicts = {str(kind): report.verdict for kind, report in result.verdict.reports.items()}
    gates = ", ".join(f"{k} {verdicts.get(k, 'not run')}" for k in ("audit", "load", "smoke"))
    if result.path is None:
        return lines(findings.render(found), gates, f"{result.name} was not written")
    size = text.size(result.path.stat().st_size)
    closing = f"{result.path}  {size}  sha256 {result.sha256}"
    return lines(findings.render(found), gates + " (from the cache)" * result.cached, closing)
