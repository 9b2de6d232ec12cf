"""Run every check on a wheel, and report."""

from collections.abc import Iterable
from pathlib import Path

from wheelbuilder.audit import (
    container,
    headers,
    linkage,
    metadata,
    modules,
    opened,
    rocm,
    rules,
    symbols,
)
from wheelbuilder.audit.subject import Options, Subject
from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.reports.findings import Waiver, waive
from wheelbuilder.reports.kinds import Kind
from wheelbuilder.reports.report import Report
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.scan import Scan, scan

CHECKS = (
    symbols.check,
    linkage.check,
    modules.check,
    opened.check,
    rocm.check,
    headers.check,
    metadata.check,
    container.check,
)


def audit(path: Path, options: Options | None = None, filename: str | None = None) -> Report:
    """Audit a wheel's file. Faults are findings; BadInput means that it could not be read."""
    with open_wheel(path, filename) as wheel:
        wheel.name.require_linux()
        return audit_scanned(wheel, scan(wheel), options or Options())


def check_waivers(waivers: Iterable[Waiver], also: Iterable[str] = ()) -> None:
    """Raise BadInput for a waiver of a rule that is neither the audit's nor among `also`."""
    known = [*rules.ALL, *also]
    for waiver in waivers:
        if waiver.rule not in known:
            remedy = text.choices(waiver.rule, known)
            raise BadInput(f"cannot waive {waiver.rule}: there is no such audit rule", remedy)


def audit_scanned(wheel: Wheel, scanned: Scan, options: Options) -> Report:
    """Audit a wheel whose members have been read.

    `scanned` must cover every member. Faults are findings, with the waivers already applied;
    BadInput means a member that cannot be read, or an unknown policy or rule in `options`.
    """
    check_waivers(options.waivers)
    subject = Subject(wheel, scanned, options)
    findings = waive((found for check in CHECKS for found in check(subject)), options.waivers)
    facts = {
        "platform": symbols.oldest_platform(subject),
        "policy": subject.policy.tag if subject.policy else None,
        "size": wheel.size,
        "binaries": len(subject.binaries),
        "ceilings": symbols.ceilings(subject),
        "rocm": next(iter(rocm.versions(subject).values()), None),
        "excluded": list(options.exclude),
    }
    return Report(Kind.AUDIT, str(wheel.name), scanned.sha256, tuple(findings), facts=facts)
