"""Whether the file name, WHEEL, METADATA and RECORD agree with each other and with the members."""

from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version

from wheelbuilder.audit import rules
from wheelbuilder.audit.subject import Subject
from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.records import build_record
from wheelbuilder.reports.findings import Finding
from wheelbuilder.wheel import record, scan
from wheelbuilder.wheel.archive import Wheel


def check(subject: Subject) -> Iterator[Finding]:
    """All metadata findings."""
    wheel = subject.wheel
    checks = {"METADATA": _metadata(wheel), "WHEEL": _tags(wheel), "RECORD": _record(subject)}
    for name, findings in checks.items():
        path = f"{wheel.dist_info}/{name}"
        yield from (
            findings if path in wheel.files else [rules.METADATA_INVALID.found(path, "is missing")]
        )
    for other in wheel.dist_infos[1:]:
        yield rules.METADATA_INVALID.found(other, "is a second .dist-info folder")
    try:
        build_record.of(wheel)
    except BadInput as error:
        yield rules.METADATA_INVALID.found(f"{wheel.dist_info}/{build_record.FILE}", error.cause)


def _metadata(wheel: Wheel) -> Iterator[Finding]:
    path = f"{wheel.dist_info}/METADATA"
    folder_name, _, folder_version = wheel.dist_info.removesuffix(".dist-info").rpartition("-")
    stated = {
        path: (wheel.metadata.get("Name", ""), wheel.metadata.get("Version", "")),
        wheel.dist_info: (folder_name, folder_version),
    }
    expected = (wheel.name.project, canonicalize_version(wheel.name.version))
    for where, (name, version) in stated.items():
        if (canonicalize_name(name.strip()), canonicalize_version(version.strip())) != expected:
            ours = f"{wheel.name.project} {wheel.name.version}"
            yield rules.NAME_MISMATCH.found(
                where, f"says {name} {version}; the file name says {ours}"
            )
    yield from _requires_python(wheel, path)


def _requires_python(wheel: Wheel, path: str) -> Iterator[Finding]:
    stated = wheel.metadata.get("Requires-Python", "")
    try:
        allowed = SpecifierSet(stated)
    except InvalidSpecifier:
        yield rules.METADATA_INVALID.found(path, f"Requires-Python {stated!r} is not a specifier")
        return
    candidates = [f"3.{minor}" for minor in range(40) if wheel.name.runs_on(f"3.{minor}")]
    releases = (f"{python}.{patch}" for python in candidates for patch in range(30))
    if wheel.name.pythons and not any(map(allowed.contains, releases)):
        message = f"Requires-Python {stated} excludes the wheel's own tag, {wheel.name.python}"
        yield rules.REQUIRES_PYTHON.found(path, message)


def _tags(wheel: Wheel) -> Iterator[Finding]:
    path, fields = f"{wheel.dist_info}/WHEEL", wheel.fields("WHEEL")
    if not fields.get("Wheel-Version", "").strip().startswith("1."):
        yield rules.METADATA_INVALID.found(path, "has no Wheel-Version of 1.x")
    stated = {tag for line in fields.get_all("Tag", []) for tag in _expanded(line)}
    named = set(map(str, wheel.name.tags))
    if stated != named:
        says = [text.some(sorted(tags)) or "nothing" for tags in (stated, named)]
        yield rules.TAG_MISMATCH.found(path, f"says {says[0]}; the file name says {says[1]}")
    if (build := fields.get("Build", "").strip()) != wheel.name.build:
        message = f"has the build tag {build!r}; the file name has {wheel.name.build!r}"
        yield rules.TAG_MISMATCH.found(path, message)


def _expanded(line: str) -> list[str]:
    """maturin and others write a dotted set on one line, which installers accept."""
    parts = [part.split(".")[:16] for part in line.strip().lower().split("-")]
    if len(parts) != 3:
        return [line]
    return [f"{a}-{b}-{c}" for a in parts[0] for b in parts[1] for c in parts[2]]


def _record(subject: Subject) -> Iterator[Finding]:
    wheel = subject.wheel
    own = f"{wheel.dist_info}/RECORD"
    try:
        rows = record.parse(wheel.info_file("RECORD") or b"")
    except ValueError as error:
        yield rules.METADATA_INVALID.found(own, f"cannot be parsed: {error}")
        return
    unhashed = {own, *(f"{wheel.dist_info}/{name}" for name in record.SIGNATURES)}
    for row in dict.fromkeys(rows):
        if row.path not in wheel.files and not row.path.endswith("/"):
            yield rules.RECORD_ABSENT.found(row.path, "is in RECORD but not in the wheel")
        elif row.path in wheel.files and row.path not in unhashed:
            yield from _row(subject, row)
    for name in sorted(wheel.files.keys() - {row.path for row in rows} - unhashed):
        yield rules.RECORD_UNLISTED.found(name, "is in the wheel but not in RECORD")


def _row(subject: Subject, row: record.Row) -> Iterator[Finding]:
    member = subject.wheel.files[row.path]
    if row.algorithm not in record.ALGORITHMS:
        yield rules.RECORD_HASH.found(row.path, "has no sha256 or stronger hash in RECORD")
        return
    actual = subject.scan.members[row.path].hash
    if row.algorithm != "sha256":
        actual = record.encode(
            row.algorithm, scan.digest(subject.wheel.chunks(member), row.algorithm)
        )
    if row.hash.rstrip("=") != actual:
        yield rules.RECORD_HASH.found(row.path, "does not have the hash that RECORD gives")
    elif row.size not in ("", str(member.file_size)):
        yield rules.RECORD_HASH.found(row.path, f"has {member.file_size} bytes, not {row.size}")
