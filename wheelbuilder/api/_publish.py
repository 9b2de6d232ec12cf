"""`publish`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts, Waivers
from wheelbuilder.api._result import FindingsResult, running
from wheelbuilder.base import text, toml_schema
from wheelbuilder.base.console import Progress
from wheelbuilder.base.errors import BadInput
from wheelbuilder.judge import Gate
from wheelbuilder.pipeline import index
from wheelbuilder.pipeline import publish as publishing
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.records import torch as torch_wheels

_TAKES_UPLOADS = ("http://", "https://", "twine:")


@dataclass(frozen=True)
class PublishResult(FindingsResult):
    """`actions` says, by file name, what was done with each of `entries`."""

    index: str
    dry_run: bool
    entries: tuple[Entry, ...]
    actions: Mapping[str, publishing.Action]

    def _document(self) -> dict[str, Any]:
        listed = [
            {
                "name": entry.filename,
                "sha256": entry.sha256,
                "action": self.actions[entry.filename],
                "waived": entry.waived,
                "warnings": entry.warnings,
            }
            for entry in self.entries
        ]
        return self._with_findings(dry_run=self.dry_run, index=self.index, files=listed)


def publish(
    wheels: Paths,
    *,
    to: StrPath = "index",
    channel: str | None = None,
    pins: StrPath | None = None,
    torch: Paths = (),
    waive: Texts = (),
    reason: str = "",
    waive_rules: Waivers = (),
    reports: Paths = (),
    not_pypi: bool = False,
    simple_url: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> PublishResult:
    """Put wheels on an index, write-once. If the judge refuses one, none is published."""
    with running(progress):
        destination = arguments.location("--to", to)
        channel = arguments.optional_text("--channel", channel)
        simple_url = arguments.optional_text("--simple-url", simple_url)
        gates = arguments.texts("--waive", waive, toml_schema.one_of(Gate))
        reason = arguments.text("--reason", reason).strip()
        if gates and not reason:
            raise BadInput("--waive needs a reason", "Add --reason WHY; the index will show it.")
        if not gates:
            remedy = "Add --waive, or leave it out. A --waive-rule has its reason after the `=`."
            arguments.refuse_unused("without --waive", remedy, {"--reason": reason})
        request = publishing.PublishRequest(
            wheels=arguments.paths("WHEEL", wheels, required=True),
            gate_waivers={Gate(gate): reason for gate in gates},
            rule_waivers=arguments.waivers("--waive-rule", waive_rules),
            pins=pin_sets.load(arguments.location("--pins", pins)) if pins else None,
            torches=[torch_wheels.read(path) for path in arguments.paths("--torch", torch)],
            reports=arguments.paths("--report", reports),
            dry_run=dry_run,
        )
        if destination.startswith(_TAKES_UPLOADS):
            if channel:
                raise BadInput(
                    "an index that takes uploads has no channels", "Leave out --channel."
                )
            where = text.redact(destination)
            done = publishing.through_twine(
                request, destination, simple_url, like_pypi=not not_pypi
            )
        else:
            for_twine = {"--not-pypi": not_pypi, "--simple-url": simple_url}
            arguments.refuse_unused("in a static index", "Leave that out.", for_twine)
            target = index.channel(
                destination, index.DEFAULT_CHANNEL if channel is None else channel
            )
            where = f"{destination.rstrip('/')}/{target.name}/"
            done = publishing.to_channel(request, target)
        return PublishResult(done.findings, where, dry_run, done.entries, done.actions)
