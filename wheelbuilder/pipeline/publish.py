"""Publish: audit the bytes, gather their reports, apply the gate, and only then upload."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import console, files
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.pins import Pins
from wheelbuilder.publish import describe, gate
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.publish.channel import Channel, Upload
from wheelbuilder.publish.gate import Candidate, Gate
from wheelbuilder.reports import export
from wheelbuilder.reports import report as stored
from wheelbuilder.reports.findings import Finding, Waiver, exit_code
from wheelbuilder.reports.report import Report
from wheelbuilder.wheel import build_record, provenance
from wheelbuilder.wheel.archive import open_wheel
from wheelbuilder.wheel.torch import Torch


@dataclass(frozen=True)
class Request:
    """`reports` are further report files, beyond those beside each wheel."""

    wheels: Sequence[Path]
    gate: Gate
    pins: Pins | None = None
    torches: Sequence[Torch] = ()
    reports: Sequence[Path] = ()
    waivers: Sequence[Waiver] = ()
    dry_run: bool = False


@dataclass(frozen=True)
class Result:
    """Each file's action (`publish`, `unchanged` or `pruned`), and the gate's findings."""

    actions: dict[str, str]
    entries: list[Entry]
    findings: list[Finding]


def to_channel(request: Request, channel: Channel) -> Result:
    """Publish to a static index."""
    candidates = _candidates(request)
    existing: dict[str, Entry] = {}
    for project, group in _by_project(candidates):
        existing |= channel.check(project, [candidate.entry for candidate in group])
    others = set(channel.projects() if request.torches else ()) - {
        c.name.project for c in candidates
    }
    published = [*existing.values(), *(e for name in others for e in channel.catalog(name).listed)]
    candidates, findings = _judged(request, candidates, published)
    states = {name: "pruned" if entry.pruned else "unchanged" for name, entry in existing.items()}
    actions = {c.path.name: states.get(c.path.name, "publish") for c in candidates}
    if not (exit_code(findings) or request.dry_run):
        with tempfile.TemporaryDirectory() as scratch, console.step(f"Publish to {channel.name}"):
            for project, group in _by_project(candidates):
                new = [candidate for candidate in group if candidate.path.name not in existing]
                channel.add(project, [_upload(c, Path(scratch, c.entry.sha256)) for c in new])
    return Result(actions, [candidate.entry for candidate in candidates], findings)


def through_twine(
    request: Request, location: str, simple: str | None, *, like_pypi: bool
) -> Result:
    """Publish to an index that takes uploads. It has no place for reports or waivers."""
    from wheelbuilder.publish import twine

    repository = twine.Repository.at(location, simple)
    candidates, findings = _judged(request, _candidates(request), [])
    for candidate in candidates if like_pypi else ():
        with open_wheel(candidate.path) as wheel:
            findings += twine.refusals(wheel)
    entries = [candidate.entry for candidate in candidates]
    if exit_code(findings):
        return Result({entry.filename: "publish" for entry in entries}, entries, findings)
    new = [c for c in candidates if not repository.has(c.name.project, c.path.name, c.entry.sha256)]
    for candidate in () if request.dry_run else new:
        with console.step(f"Upload {candidate.path.name}"):
            repository.upload(candidate.name.project, candidate.path, candidate.entry.sha256)
    return Result(
        {c.path.name: "publish" if c in new else "unchanged" for c in candidates}, entries, findings
    )


def _candidates(request: Request) -> list[Candidate]:
    given = list(map(stored.load, request.reports))
    found: dict[str, Candidate] = {}
    for path in request.wheels:
        with console.step(f"Audit {path.name}"):
            candidate = _candidate(path, request, given)
        if found.setdefault(path.name, candidate).entry.sha256 != candidate.entry.sha256:
            raise BadInput(f"two different files are named {path.name}", "Give one of them.")
    return list(found.values())


def _candidate(path: Path, request: Request, given: Sequence[Report]) -> Candidate:
    pins = request.pins
    own = [w for w in pins.waivers if w.rule in audit.RULES] if pins else []
    audited = audit.audit(path, audit.Options(waivers=[*own, *request.waivers]))
    sha256 = audited.sha256 or ""
    earlier = [*export.of_bytes(path, sha256), *(r for r in given if r.sha256 == sha256)]
    reports = stored.merge([audited, *(report for report in earlier if report.kind != "audit")])
    with open_wheel(path) as wheel:
        readable = audited.verdict != "failed"  # a damaged build record is among the findings
        record = build_record.of(wheel) if readable else None
        entry = describe.entry(wheel, sha256, record)
    pinned = tuple(target.name for target in pins.wheel.targets) if pins else ()
    entry = replace(entry, rocm=audited.facts["rocm"] or "")
    return Candidate(
        path, entry, {r.kind: r for r in reports}, record.targets if record else pinned
    )


def _judged(
    request: Request, candidates: list[Candidate], published: list[Entry]
) -> tuple[list[Candidate], list[Finding]]:
    entries = [candidate.entry for candidate in candidates]
    waived, findings = (
        request.gate.matrix(request.pins, entries, published) if request.pins else ({}, [])
    )
    findings += [
        f for peer in request.torches for f in gate.torch_resolves(peer, entries, published)
    ]
    judged = []
    for candidate in candidates:
        entry, found = request.gate.judge(candidate)
        judged.append(replace(candidate, entry=replace(entry, waived={**entry.waived, **waived})))
        findings += found
    return judged, findings


def _by_project(candidates: Sequence[Candidate]) -> list[tuple[str, list[Candidate]]]:
    ordered = sorted(candidates, key=lambda candidate: candidate.name.project)
    return [(name, list(group)) for name, group in groupby(ordered, lambda c: c.name.project)]


def _upload(candidate: Candidate, scratch: Path) -> Upload:
    with open_wheel(candidate.path) as wheel:
        extras = describe.own_extras(wheel)
    extras |= {
        f".{kind}.json": files.json_bytes(r.to_json()) for kind, r in candidate.reports.items()
    }
    extras[".report.html"] = export.html(list(candidate.reports.values()))
    statement = candidate.path.with_name(candidate.path.name + provenance.SUFFIX)
    if statement.exists():
        extras[provenance.SUFFIX] = files.read_bytes(statement)
        if candidate.entry.sha256.encode() not in extras[provenance.SUFFIX]:
            raise CheckFailed(
                f"{statement} is about other bytes", "Build the wheel again, or delete that file."
            )
    return Upload(
        candidate.name.project, candidate.entry, candidate.path, describe.staged(extras, scratch)
    )
