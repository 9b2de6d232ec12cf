"""Put wheels on an index, write-once. Each is audited, and needs its other reports or a waiver.

examples:
  wheelbuilder publish dist/*.whl --waive gpu --reason "no MI300 runner yet"
  wheelbuilder publish dist/*.whl --to s3://wheels/whl --channel nightly/rocm6.4 --pins torch-2.9
  wheelbuilder publish dist/*.whl --to https://index.example/ --dry-run
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", nargs="+")
    places = "a folder, s3://BUCKET/PREFIX, an upload URL, or twine:NAME (default: index)"
    parser.add_argument("--to", metavar="DEST", default="index", help=places)
    parser.add_argument("--channel", metavar="C", help="in a static index (default: test)")
    parser.add_pins(None, "none; with one, all its Pythons are required")
    parser.add_list("--torch", "WHEEL", "a torch whose requirement must resolve afterwards")
    parser.add_argument(
        "--waive", choices=list(map(str, api.Gate)), action="append", default=[], help="repeatable"
    )
    parser.add_argument(
        "--reason", default="", help="why; --waive needs it, and the index shows it"
    )
    parser.add_list("--waive-rule", "RULE[:GLOB]=REASON", "let an audit rule fail")
    parser.add_list("--report", "FILE", "a report that is not beside its wheel")
    parser.add_switch("--not-pypi", "with twine: upload what PyPI would refuse")
    parser.add_argument(
        "--simple-url", metavar="URL", help="with twine: where the index's pages are"
    )
    parser.add_switch("--dry-run", "print the plan and change nothing")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Gate, then publish."""
    result = api.publish(
        args.wheels,
        to=args.to,
        channel=args.channel,
        pins=args.pins,
        torch=args.torch,
        waive=args.waive,
        reason=args.reason,
        waive_rules=args.waive_rule,
        reports=args.report,
        not_pypi=args.not_pypi,
        simple_url=args.simple_url,
        dry_run=args.dry_run,
        progress=to_stderr,
    )
    findings.annotate(result.findings, "publish")
    plan = text.table([(action, name) for name, action in result.actions.items()])
    return Printout(result, lines(findings.render(result.findings), plan, _closing(result)))


def _closing(result: api.PublishResult) -> str:
    if not result.ok:
        return "nothing was published"
    if result.dry_run:
        return f"dry run; would be in {result.index}"
    return f"now in {result.index}"
