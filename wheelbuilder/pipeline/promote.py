"""Promote: judge files by what their channel has on record, and copy them to another."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from wheelbuilder.base import errors, files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.judge import Gate, Requirements, Verdict, judge, judge_promotion
from wheelbuilder.pipeline import judging
from wheelbuilder.publish import completeness, upkeep
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel
from wheelbuilder.reports import report as report_format
from wheelbuilder.reports.evidence import Evidence, Unreadable
from wheelbuilder.reports.findings import Finding, exit_code
from wheelbuilder.reports.report import Kind, Report


@dataclass(frozen=True)
class Promotion:
    """The files that were chosen, whether they were copied, and the judge's findings."""

    files: tuple[str, ...]
    applied: bool
    findings: tuple[Finding, ...]


def promote(
    source: Channel,
    target: Channel,
    patterns: Sequence[str],
    *,
    require: Collection[Gate] = (),
    dry_run: bool = False,
) -> Promotion:
    """Copy the files that match and are not yanked. If the judge refuses one, none is copied."""
    selected = upkeep.with_aliases(source, upkeep.select(source, patterns))
    if all(entry.yanked is not None for entries in selected.values() for entry in entries):
        raise BadInput(
            "every file that matches is yanked", "Take the mark off with `index yank --undo`."
        )

    going, held, already_there = _sorted_out(selected, target)
    afterwards = _installable_afterwards([entry for _, entry in going], target)
    to_copy: upkeep.Selection = {}
    verdicts = []
    for project, entry in going:
        evidence = _evidence(source, project, entry)
        if entry.alias_of:
            evidence = evidence.with_findings(completeness.alias_resolves(entry, afterwards))
        verdicts.append(judge(evidence, Requirements(judging.to_publish(entry), unwaived=require)))
        # With nothing to copy, a project's pages are still redone: that ends a killed run.
        copies = to_copy.setdefault(project, [])
        if entry.filename not in already_there:
            copies.append(_brought_up_to_date(entry, verdicts[-1]))

    findings = judge_promotion(verdicts, held)
    applied = exit_code(findings) == errors.PASSED and not dry_run
    if applied:
        for project, entries in to_copy.items():
            upkeep.copy(source, target, project, entries)
    return Promotion(tuple(entry.filename for _, entry in going), applied, findings)


def _sorted_out(
    selected: upkeep.Selection, target: Channel
) -> tuple[list[tuple[str, Entry]], dict[str, str], set[str]]:
    """The files to judge, with their projects; why each other is held; and those that are there."""
    going, held, already_there = [], {}, set()
    for project, entries in selected.items():
        usable = [entry for entry in entries if entry.yanked is None]
        there = target.check(project, usable)
        for entry in usable:
            twin = there.get(entry.filename)
            if twin and (twin.pruned or twin.yanked is not None):
                state = "pruned" if twin.pruned else "yanked"
                held[entry.filename] = f"stays {state} in {target.name}"
                continue
            going.append((project, entry))
            if twin:
                already_there.add(entry.filename)
    return going, held, already_there


def _installable_afterwards(arriving: Sequence[Entry], target: Channel) -> list[Entry]:
    if not any(entry.alias_of for entry in arriving):
        return []  # only an alias asks, and reading every catalog is slow
    there = [entry for name in target.projects() for entry in target.catalog(name).listed]
    return completeness.installable(arriving, there)


def _evidence(channel: Channel, project: str, entry: Entry) -> Evidence:
    """The reports that were published with a file, and the waivers in its entry."""
    reports, unreadable = [], []
    for kind in Kind:
        suffix = f".{kind}.json"
        if suffix not in entry.extras:
            continue
        try:
            reports.append(_published_report(channel, project, entry, suffix))
        except BadInput as error:
            unreadable.append(Unreadable(entry.filename + suffix, error.cause, error.remedy))
    evidence = Evidence(
        entry.filename, entry.sha256, unreadable=tuple(unreadable), waived_before=entry.waived
    )
    return judging.with_expectations_as_waivers(evidence.with_reports(reports))


def _published_report(channel: Channel, project: str, entry: Entry, suffix: str) -> Report:
    key = entry.key + suffix
    content = channel.store.read(key)
    if content is None or hashlib.sha256(content).hexdigest() != entry.extras[suffix]:
        raise upkeep.why_gone(channel, project, entry, suffix)
    return report_format.from_json(files.parse_json(content, key), key)


def _brought_up_to_date(entry: Entry, verdict: Verdict) -> Entry:
    """The entry with any waiver that its reports show and its first publisher left out."""
    return replace(
        entry,
        waived=verdict.waived,
        compiled=tuple(t for t in entry.compiled if t in verdict.clean_targets[Kind.SMOKE]),
        tested=tuple(t for t in entry.tested if t in verdict.clean_targets[Kind.GPU]),
        warnings=entry.warnings or verdict.warnings,
    )
