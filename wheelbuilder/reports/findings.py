"""What a check found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from wheelbuilder.base import console, errors, text

Severity = Literal["error", "warning", "not-run", "waived"]
SEVERITIES: tuple[Severity, ...] = ("error", "not-run", "warning", "waived")


@dataclass(frozen=True)
class Finding:
    """One fault, or one check that could not run. `waiver` is the reason it was let pass."""

    rule: str
    severity: Severity
    file: str
    message: str
    remedy: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    waiver: str = ""

    def to_json(self) -> dict[str, Any]:
        """The finding as JSON values."""
        return asdict(self)


@dataclass(frozen=True)
class Rule:
    """A kind of fault, with a stable id."""

    id: str
    severity: Severity
    remedy: str

    def found(self, file: str, message: str, **details: object) -> Finding:
        """A finding of this kind."""
        return Finding(self.id, self.severity, file, message, self.remedy, details)


@dataclass(frozen=True)
class Waiver:
    """Permission, with its reason, for a rule to fail on files that match a glob."""

    rule: str
    reason: str
    files: str = "*"

    def apply(self, finding: Finding) -> Finding:
        """The finding, marked as waived if this covers it."""
        if finding.rule == self.rule and fnmatchcase(finding.file, self.files):
            return replace(finding, severity="waived", waiver=self.reason)
        return finding


def waive(findings: Iterable[Finding], waivers: Sequence[Waiver]) -> list[Finding]:
    """The findings with every waiver applied."""
    result = list(findings)
    for waiver in waivers:
        result = [waiver.apply(finding) for finding in result]
    return result


def exit_code(findings: Iterable[Finding]) -> int:
    """1 for any error; else 3 if a check could not run; else 0."""
    severities = {finding.severity for finding in findings}
    if "error" in severities:
        return errors.FAILED
    return errors.COULD_NOT_RUN if "not-run" in severities else errors.PASSED


def tally(findings: Sequence[Finding]) -> str:
    """`2 errors, 1 warning`."""
    nouns = {"not-run": "check not run", "waived": "waived finding"}
    counts = {s: sum(finding.severity == s for finding in findings) for s in SEVERITIES}
    parts = [text.plural(count, nouns.get(s, s)) for s, count in counts.items() if count]
    return ", ".join(parts).replace("check not runs", "checks not run") or "no findings"


def render(findings: Sequence[Finding], most: int = 25) -> str:
    """The findings for people: grouped by rule, worst first, with each remedy once."""
    groups: dict[tuple[Severity, str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        advice = f"waived: {finding.waiver}" if finding.waiver else finding.remedy
        groups.setdefault((finding.severity, finding.rule, advice), []).append(finding)
    lines = []
    for (severity, rule, advice), group in groups.items():
        lines.append(f"{severity:<8} {rule}")
        lines += [f"    {_located(finding)}" for finding in group[:most]]
        lines += [f"    and {len(group) - most:,} more; --json lists all"] * (len(group) > most)
        lines += [f"    -> {text.one_line(advice)}"] * bool(advice)
    return "\n".join(lines)


def annotate(findings: Iterable[Finding], subject: str) -> None:
    """Show the findings as annotations if this runs in GitHub Actions."""
    levels = {"error": "error", "waived": "notice"}
    for finding in findings:
        message = f"{subject}: {_located(finding)}\n{finding.waiver or finding.remedy}"
        level = levels.get(finding.severity, "warning")
        console.workflow_command(level, message, title=finding.rule)


def _located(finding: Finding) -> str:
    return text.one_line(f"{finding.file}: {finding.message}" if finding.file else finding.message)
