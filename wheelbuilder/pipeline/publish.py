"""Publish: audit the bytes, gather their reports, ask the judge, and only then upload."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import console, errors, files
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.elf import rocm
from wheelbuilder.judge import Gate, Requirements, Verdict, findings_of, judge, rules
from wheelbuilder.judge.origin import Origin
from wheelbuilder.pins import Pins
from wheelbuilder.pipeline import judging
from wheelbuilder.publish import completeness, describe
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel, Upload
from wheelbuilder.records import build_record, provenance, seal
from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.records.torch import Torch
from wheelbuilder.reports import export
from wheelbuilder.reports import report as report_format
from wheelbuilder.reports.cells import Cell
from wheelbuilder.reports.evidence import Evidence
from wheelbuilder.reports.findings import Finding, Waiver, exit_code
from wheelbuilder.reports.report import Kind, Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.smoke.workloads import changed_file
from wheelbuilder.toolchain import lock
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.naming import WheelName
from wheelbuilder.wheel.scan import scan


class Action(StrEnum):
    """What a publish does with one file."""

    PUBLISH = "publish"
    UNCHANGED = "unchanged"
    PRUNED = "pruned"
    REFUSED = "refused"


@dataclass(frozen=True)
class PublishRequest:
    """`reports` are further report files, beyond those beside each wheel."""

    wheels: Sequence[Path]
    pins: Pins | None = None
    torches: Sequence[Torch] = ()
    reports: Sequence[Path] = ()
    rule_waivers: Sequence[Waiver] = ()
    gate_waivers: Mapping[Gate, str] = field(default_factory=dict)
    dry_run: bool = False


@dataclass(frozen=True)
class Publication:
    """Each file's action by its name, its entry, and the judge's findings."""

    actions: Mapping[str, Action]
    entries: tuple[Entry, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Candidate:
    """A wheel that was given, and what is known of it."""

    path: Path
    entry: Entry
    evidence: Evidence
    targets: tuple[str, ...]
    workloads: tuple[str, ...]
    bundles_rocm: bool

    @property
    def project(self) -> str:
        return WheelName.parse(self.path.name).project


def to_channel(request: PublishRequest, channel: Channel) -> Publication:
    """Publish to a static index."""
    candidates = _candidates(request)
    by_project: dict[str, list[_Candidate]] = {}
    for candidate in candidates:
        by_project.setdefault(candidate.project, []).append(candidate)

    existing: dict[str, Entry] = {}
    for project, group in by_project.items():
        existing |= channel.check(project, [candidate.entry for candidate in group])
    published = list(existing.values())
    # A torch or an alias may require a Triton of another name than those given.
    requires_others = request.torches or any(c.entry.alias_of for c in candidates)
    if request.pins or requires_others:
        for project in channel.projects() if requires_others else by_project:
            published += channel.catalog(project).listed

    verdicts = _verdicts(request, candidates, published)
    actions = {c.path.name: _action(existing.get(c.path.name)) for c in candidates}
    result = _publication(candidates, verdicts, actions)
    if request.dry_run or Action.REFUSED in result.actions.values():
        return result
    with tempfile.TemporaryDirectory() as scratch, console.step(f"Publish to {channel.name}"):
        # All are staged first, so that a fault in the last one stops the first one too.
        uploads = [
            _upload(candidate, verdicts[candidate.path], Path(scratch, candidate.entry.sha256))
            for candidate in candidates
            if candidate.path.name not in existing
        ]
        for project in sorted(by_project):
            channel.add(project, [upload for upload in uploads if upload.project == project])
    return result


def through_twine(
    request: PublishRequest, location: str, simple: str | None, *, like_pypi: bool
) -> Publication:
    """Publish to an index that takes uploads. It has no place for reports or waivers."""
    from wheelbuilder.publish import twine

    repository = twine.Repository.at(location, simple)
    candidates = []
    for candidate in _candidates(request):
        with open_wheel(candidate.path) as wheel:
            refusals = list(twine.refusals(wheel)) if like_pypi else []
        candidates.append(replace(candidate, evidence=candidate.evidence.with_findings(refusals)))
    verdicts = _verdicts(request, candidates, [])
    if not all(verdict.ok for verdict in verdicts.values()):
        return _publication(candidates, verdicts, {})

    actions = {}
    for candidate in candidates:
        there = repository.has(candidate.project, candidate.path.name, candidate.entry.sha256)
        actions[candidate.path.name] = Action.UNCHANGED if there else Action.PUBLISH
    for candidate in candidates:
        if actions[candidate.path.name] == Action.PUBLISH and not request.dry_run:
            with console.step(f"Upload {candidate.path.name}"):
                repository.upload(candidate.project, candidate.path, candidate.entry.sha256)
    return _publication(candidates, verdicts, actions)


def _candidates(request: PublishRequest) -> list[_Candidate]:
    judging.check_waivers(_rule_waivers(request))
    given = [report_format.load(path) for path in request.reports]
    found: dict[str, _Candidate] = {}
    for path in request.wheels:
        with console.step(f"Audit {path.name}"):
            candidate = _examine(path, request.pins, given)
        namesake = found.setdefault(path.name, candidate)
        if namesake.entry.sha256 != candidate.entry.sha256:
            raise BadInput(f"two different files are named {path.name}", "Give one of them.")
    return list(found.values())


def _examine(path: Path, pins: Pins | None, given: Sequence[Report]) -> _Candidate:
    """Audit a wheel afresh, and put that together with every report of its bytes."""
    options = audit.Options(max_size_mb=pins.wheel.max_size_mb if pins else None)
    with open_wheel(path) as wheel:
        wheel.name.require_linux()
        scanned = scan(wheel)
        audited, sha256 = audit.audit_scanned(wheel, scanned, options), scanned.sha256
        record = _record_of(wheel)
        is_intact = record is not None and record.seal == seal.of(wheel, scanned)
        entry = replace(describe.entry(wheel, sha256, record), rocm=audited.facts["rocm"] or "")
        bundles_rocm = any(map(rocm.is_rocm, wheel.files))

    # With several wheels, most of the given reports are the others', and say nothing of this one.
    own = [report for report in given if report.sha256 == sha256 or report.wheel == path.name]
    evidence = EvidenceStore.beside(path).read(sha256).with_reports([*own, audited])
    evidence = judging.with_expectations_as_waivers(evidence)
    evidence = evidence.with_findings(
        _against_pins(entry, Origin(path.name, record, is_intact), pins)
    )
    evidence = replace(evidence, outdated=tuple(_outdated(evidence, pins)))

    # What the wheel was built to pass counts, and so does what the given pin set asks.
    targets, workloads = ([*record.targets], [*record.workloads]) if record else ([], [])
    if pins:
        targets += [target.name for target in pins.wheel.targets]
        workloads += pins.smoke.workload_names
    required = tuple(dict.fromkeys(targets)), tuple(dict.fromkeys(workloads))
    return _Candidate(path, entry, evidence, *required, bundles_rocm)


def _record_of(wheel: Wheel) -> BuildRecord | None:
    try:
        return build_record.of(wheel)
    except BadInput:
        return None  # the audit has a finding for a damaged record


def _against_pins(entry: Entry, origin: Origin, pins: Pins | None) -> Iterator[Finding]:
    if entry.alias_of:
        if pins and entry.requires_triton != (pins.requirement,):
            yield rules.OTHER_PINS.found(entry.filename, f"is not the alias of {pins.requirement}")
    elif pins and not completeness.is_of(pins, entry):
        message = f"is not of {pins.name} ({pins.requirement}, {pins.triton.commit[:10]})"
        yield rules.OTHER_PINS.found(entry.filename, message)
    elif pins:
        yield from origin.against(pins, lock.load(pins.lock).hashes)
    else:
        yield from origin.alone()


def _outdated(evidence: Evidence, pins: Pins | None) -> Iterator[tuple[Cell, str]]:
    """The results of scripts that have changed since, or that are only namesakes of the pinned."""
    pinned = {Path(given).name: Path(given) for given in pins.smoke.workloads} if pins else {}
    for report in evidence.reports.values():
        for cell in report.cells:
            if not (cell.is_program and cell.workload.endswith(".py")):
                continue
            wanted = pinned.get(cell.workload)
            if cell.script is None:
                if wanted:
                    yield cell, "its report does not say which script ran"
            elif name := changed_file(cell.script, wanted):
                yield cell, f"{name} is not the file that ran"


def _verdicts(
    request: PublishRequest, candidates: Sequence[_Candidate], published: Sequence[Entry]
) -> dict[Path, Verdict]:
    """Each wheel's verdict. What is wrong with the channel as a whole counts against every one."""
    afterwards = completeness.installable([c.entry for c in candidates], published)
    without_runtime = {c.path.name for c in candidates if not c.bundles_rocm}
    shared: list[Finding] = []
    if request.pins:
        shared += completeness.every_python(request.pins, afterwards)
    for peer in request.torches:
        shared += completeness.torch_resolves(peer, afterwards, without_runtime)
    for candidate in candidates:
        if candidate.entry.alias_of:
            shared += completeness.alias_resolves(candidate.entry, afterwards)

    verdicts = {}
    for candidate in candidates:
        requirements = Requirements(
            reports=judging.to_publish(candidate.entry),
            targets=candidate.targets,
            kernels=KERNELS,
            workloads=candidate.workloads,
            rule_waivers=_rule_waivers(request),
            gate_waivers=request.gate_waivers,
        )
        verdicts[candidate.path] = judge(candidate.evidence.with_findings(shared), requirements)
    return verdicts


def _rule_waivers(request: PublishRequest) -> list[Waiver]:
    pinned = request.pins.waivers if request.pins else ()
    return [*pinned, *request.rule_waivers]


def _action(existing: Entry | None) -> Action:
    if existing is None:
        return Action.PUBLISH
    return Action.PRUNED if existing.pruned else Action.UNCHANGED


def _publication(
    candidates: Sequence[_Candidate], verdicts: Mapping[Path, Verdict], plan: Mapping[str, Action]
) -> Publication:
    """The result. If any wheel is refused, all are."""
    findings = findings_of(verdicts.values())
    entries = tuple(_judged_entry(c.entry, verdicts[c.path]) for c in candidates)
    if exit_code(findings) != errors.PASSED:
        plan = {entry.filename: Action.REFUSED for entry in entries}
    return Publication(plan, entries, findings)


def _judged_entry(entry: Entry, verdict: Verdict) -> Entry:
    return replace(
        entry,
        compiled=verdict.clean_targets[Kind.SMOKE],
        tested=verdict.clean_targets[Kind.GPU],
        waived=verdict.waived,
        warnings=verdict.warnings,
    )


def _upload(candidate: _Candidate, verdict: Verdict, scratch: Path) -> Upload:
    with open_wheel(candidate.path) as wheel:
        extras = describe.own_extras(wheel)
    for kind, report in verdict.reports.items():
        extras[f".{kind}.json"] = files.json_bytes(report.to_json())
    extras[".report.html"] = export.html(list(verdict.reports.values()), verdict.findings)

    statement = candidate.path.with_name(candidate.path.name + provenance.SUFFIX)
    if statement.exists():
        extras[provenance.SUFFIX] = files.read_bytes(statement)
        if candidate.entry.sha256 not in provenance.subjects(extras[provenance.SUFFIX], statement):
            raise CheckFailed(
                f"{statement} is about other bytes", "Build the wheel again, or delete that file."
            )
    entry = _judged_entry(candidate.entry, verdict)
    return Upload(candidate.project, entry, candidate.path, describe.staged(extras, scratch))
