"""Check wheels' symbol versions, linkage, ROCm libraries and archive, without running them.

examples:
  wheelbuilder audit dist/*.whl
  wheelbuilder audit dist/*.whl --torch torch-2.9.1+rocm6.4-*.whl
  wheelbuilder audit a.whl --waive 'search-path:*/plugins/*=never loaded in production'
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, for_each_wheel, lines
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", nargs="+")
    parser.add_argument("--policy", help="default: what the file name claims")
    add_audit_flags(parser)
    parser.runs(run)


def add_audit_flags(parser: Parser) -> None:
    """Add the flags that shape an audit, wherever one is run."""
    parser.add_argument("--torch", metavar="WHEEL", help="the torch that it must suit")
    parser.add_argument("--max-size-mb", metavar="N", type=float, help="the size budget")
    parser.add_list("--exclude", "GLOB", "a library that users supply, such as 'libcuda.so*'")
    parser.add_list("--waive", "RULE[:GLOB]=REASON", "let a rule fail, on record")


def run(args: Args) -> Printout:
    """Audit each wheel."""
    result = api.audit(
        args.wheels,
        policy=args.policy,
        torch=args.torch,
        max_size_mb=args.max_size_mb,
        exclude=args.exclude,
        waive=args.waive,
        progress=to_stderr,
    )
    return for_each_wheel(result, describe)


def describe(report: api.Report) -> str:
    """An audit for people, annotated in Actions as well."""
    findings.annotate(report.findings, report.wheel)
    facts = report.facts
    ceilings = ", ".join(f"{family} {number}" for family, number in facts["ceilings"].items())
    rows = [
        ("  policy", facts["policy"] or "none"),
        ("  oldest platform", facts["platform"]),
        ("  newest symbols", ceilings or "none"),
        ("  size", f"{text.size(facts['size'])}, {text.plural(facts['binaries'], 'ELF file')}"),
        ("  sha256", report.sha256 or ""),
    ]
    closing = f"audit {report.verdict}: {findings.tally(report.findings)}"
    return lines(report.wheel, text.table(rows), findings.render(report.findings), closing)
