"""What `build`, `publish` and `promote` share on their way to the judge."""

from collections.abc import Sequence
from dataclasses import replace

from wheelbuilder import audit
from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.reports.evidence import Evidence
from wheelbuilder.reports.findings import Waiver
from wheelbuilder.reports.report import Kind
from wheelbuilder.runtime import rules as runtime_rules
from wheelbuilder.smoke import rules as smoke_rules
from wheelbuilder.smoke import waivers as smoke_waivers

TO_BUILD = (Kind.AUDIT, Kind.LOAD, Kind.SMOKE)


def to_publish(entry: Entry) -> tuple[Kind, ...]:
    """The reports that a file needs. An alias has nothing to load or compile."""
    return (Kind.AUDIT,) if entry.alias_of else (*TO_BUILD, Kind.GPU)


def check_waivers(waivers: Sequence[Waiver]) -> None:
    """Raise BadInput for a waiver of something that is no rule of an audit report."""
    waivable = [*audit.RULES, *runtime_rules.WAIVABLE, smoke_rules.WORKLOAD_NOT_RUN.id]
    for waiver in waivers:
        if waiver.rule not in waivable:
            raise BadInput(
                f"cannot waive {waiver.rule}: there is no such audit rule",
                text.choices(waiver.rule, waivable),
            )


def with_expectations_as_waivers(evidence: Evidence) -> Evidence:
    """The evidence with a waiver for each cell that a user's row let pass.

    The tiers write these themselves, but reports from wheelbuilder's first release have none.
    """
    reports = {kind: smoke_waivers.marked(report) for kind, report in evidence.reports.items()}
    return replace(evidence, reports=reports)
