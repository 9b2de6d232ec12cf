"""Put wheels on an index, write-once. Each is audited, and needs smoke and GPU reports or a waiver.

examples:
  wheelbuilder publish dist/*.whl --waive gpu --reason "no MI300 runner yet"
  wheelbuilder publish dist/*.whl --to s3://wheels/whl --channel nightly/rocm6.4 --pins torch-2.9
  wheelbuilder publish dist/*.whl --to https://index.example/ --dry-run
"""

from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.audit import waiver
from wheelbuilder.cli.common import Args, Outcome, Parser, lines
from wheelbuilder.judge import Gate
from wheelbuilder.pipeline import publish
from wheelbuilder.publish import store
from wheelbuilder.publish.channel import Channel
from wheelbuilder.records import torch
from wheelbuilder.reports import findings

DEFAULT_CHANNEL = "test"


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", type=Path, nargs="+")
    places = "a folder, s3://BUCKET/PREFIX, an upload URL, or twine:NAME (default: index)"
    parser.add_argument("--to", metavar="DEST", default="index", help=places)
    parser.add_argument(
        "--channel", metavar="C", help=f"in a static index (default: {DEFAULT_CHANNEL})"
    )
    parser.add_pins(None, "none; with one, all its Pythons are required")
    parser.add_list("--torch", "WHEEL", "a torch whose requirement must resolve afterwards", Path)
    parser.add_argument(
        "--waive", choices=list(map(str, Gate)), action="append", default=[], help="repeatable"
    )
    parser.add_argument("--reason", default="", help="why, recorded with the waivers")
    parser.add_list("--waive-rule", "RULE[:GLOB]=REASON", "let an audit rule fail", waiver)
    parser.add_list("--report", "FILE", "a report that is not beside its wheel", Path)
    parser.add_switch("--not-pypi", "with twine: upload what PyPI would refuse")
    parser.add_argument(
        "--simple-url", metavar="URL", help="with twine: where the index's pages are"
    )
    parser.add_switch("--dry-run", "print the plan and change nothing")
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Gate, then publish."""
    request = publish.PublishRequest(
        wheels=args.wheels,
        gate_waivers={Gate(gate): args.reason for gate in args.waive},
        pins=pin_sets.load(args.pins) if args.pins else None,
        torches=list(map(torch.read, args.torch)),
        reports=args.report,
        rule_waivers=args.waive_rule,
        dry_run=args.dry_run,
    )
    if args.to.startswith(("http://", "https://", "twine:")):
        if args.channel:
            raise BadInput("an index that takes uploads has no channels", "Leave out --channel.")
        where = text.redact(args.to)
        result = publish.through_twine(
            request, args.to, args.simple_url, like_pypi=not args.not_pypi
        )
    else:
        channel = Channel(
            store.writable(args.to), DEFAULT_CHANNEL if args.channel is None else args.channel
        )
        where, result = (
            f"{args.to.rstrip('/')}/{channel.name}/",
            publish.to_channel(request, channel),
        )
    return _outcome(result, where, dry_run=args.dry_run)


def _outcome(result: publish.Publication, where: str, *, dry_run: bool) -> Outcome:
    findings.annotate(result.findings, "publish")
    code = findings.exit_code(result.findings)
    actions = result.actions
    listed = [
        {
            "name": e.filename,
            "sha256": e.sha256,
            "action": actions[e.filename],
            "waived": e.waived,
            "warnings": e.warnings,
        }
        for e in result.entries
    ]
    found = [finding.to_json() for finding in result.findings]
    data = {"ok": not code, "dry_run": dry_run, "index": where, "files": listed, "findings": found}
    closing = (
        "nothing was published"
        if code
        else f"{'dry run; would be' if dry_run else 'now'} in {where}"
    )
    plan = text.table([(action, name) for name, action in actions.items()])
    return Outcome(data, lines(findings.render(result.findings), plan, closing), code)
