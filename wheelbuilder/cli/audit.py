"""Check wheels' symbol versions, linkage, ROCm libraries and archive, without running them.

examples:
  wheelbuilder audit dist/*.whl
  wheelbuilder audit dist/*.whl --torch torch-2.9.1+rocm6.4-*.whl
  wheelbuilder audit a.whl --waive 'search-path:*/plugins/*=never loaded in production'
"""

import argparse
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import text
from wheelbuilder.cli.common import Args, Outcome, Parser, checked, lines, reported
from wheelbuilder.pins import values
from wheelbuilder.records import torch
from wheelbuilder.reports import findings
from wheelbuilder.reports.findings import Waiver
from wheelbuilder.reports.report import Report


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", type=Path, nargs="+")
    parser.add_argument(
        "--policy", type=checked(values.policy), help="default: what the file name claims"
    )
    add_audit_flags(parser)
    parser.runs(run)


def add_audit_flags(parser: Parser) -> None:
    """Add the flags that shape an audit, wherever one is run."""
    parser.add_argument("--torch", metavar="WHEEL", type=Path, help="the torch that it must suit")
    parser.add_argument("--max-size-mb", metavar="N", type=float, help="the size budget")
    parser.add_list("--exclude", "GLOB", "a library that users supply, such as 'libcuda.so*'")
    parser.add_list("--waive", "RULE[:GLOB]=REASON", "let a rule fail, on record", waiver)


def audit_options(args: Args) -> audit.Options:
    """The options that those flags give."""
    peer = torch.read(args.torch) if args.torch else None
    return audit.Options(args.policy, peer, args.exclude, args.max_size_mb, args.waive)


def run(args: Args) -> Outcome:
    """Audit each wheel."""
    options = audit_options(args)
    return reported([audit.audit(path, options) for path in args.wheels], describe)


def describe(report: Report) -> str:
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
    verdict = f"audit {report.verdict}: {findings.tally(report.findings)}"
    return lines(report.wheel, text.table(rows), findings.render(report.findings), verdict)


def waiver(value: str) -> Waiver:
    """An argument type for RULE[:GLOB]=REASON."""
    scope, _, reason = value.partition("=")
    rule, _, glob = scope.partition(":")
    if not reason.strip():
        raise argparse.ArgumentTypeError(f"a waiver needs a reason: write '{scope}=WHY'")
    return Waiver(rule.strip(), reason.strip(), glob or "*")
