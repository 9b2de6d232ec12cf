"""The pull request's title and text."""

import re
from collections.abc import Iterator, Sequence

from wheelbuilder.base import text
from wheelbuilder.bump.move import Bump
from wheelbuilder.origins.upstream import Commit
from wheelbuilder.reports import findings
from wheelbuilder.reports.changes import Diff
from wheelbuilder.reports.findings import Severity
from wheelbuilder.reports.markdown import code
from wheelbuilder.reports.report import Report

# GitHub takes 65,536 characters. Counting bytes, with room to spare, is safe however it counts.
MAX_BODY_BYTES = 60_000
_RESULT_BYTES = 30_000
GROUPS = ("bf16, fp8 and MFMA", "AMD back end", "Build", "Other")
_NUMERICS = re.compile(
    r"bf16|bfloat|fp8|f8e|float8|fnuz|mfma|wmma|dot_?scaled|scaled.?dot", re.IGNORECASE
)
_AMD = re.compile(r"(^|[/\[ ])(amd|rocm|hip\b|gfx\d)", re.IGNORECASE)
_BUILD = re.compile(
    r"^cmake/|(^|/)(CMakeLists\.txt|setup\.py|pyproject\.toml|build_helpers\.py|Makefile)$"
)


def title(bump: Bump) -> str:
    """One line, of checked values only."""
    new = bump.new
    rocm = f", ROCm {new.rocm.version}" * (new.rocm.version != bump.old.rocm.version)
    return f"Bump {slug(new.name)} to Triton {new.triton.version} ({new.triton.commit[:10]}){rocm}"


def slug(name: str) -> str:
    """A pin set's name as it can stand in a title or a branch."""
    return re.sub(r"[^\w.-]+|\.{2,}", "-", name, flags=re.ASCII).strip(".-")[:80] or "pins"


def group_of(commit: Commit) -> str:
    """What a commit touches. It is listed once, under the first group that fits."""
    said = (commit.subject, *commit.paths)
    fits = (
        any(map(_NUMERICS.search, said)),
        any(map(_AMD.search, said)),
        any(map(_BUILD.search, commit.paths)),
        True,
    )
    return GROUPS[fits.index(True)]


def headlines(bump: Bump) -> Iterator[tuple[str, str]]:
    """What a reviewer must know first, as (what, detail)."""
    old, new = bump.old, bump.new
    if not bump.forward:
        yield "Not a fast-forward", "the new commit does not descend from the old one"
    archives = [
        ", ".join(a.file for a in side) or "none" for side in (bump.old_archives, bump.new_archives)
    ]
    pairs = {
        "LLVM changes": archives,
        "Triton's version changes": (old.triton.version, new.triton.version),
        "ROCm changes": (old.rocm.version, new.rocm.version),
        "The branch changes": (old.triton.branch, new.triton.branch),
        "The route changes": (old.route, new.route),
    }
    yield from ((what, f"{was} to {now}") for what, (was, now) in pairs.items() if was != now)
    if old.version == new.version:
        yield "The wheel keeps its file name", "raise wheel.build if the old one is published"


def body(bump: Bump, reports: Sequence[Report], diffs: Sequence[Diff]) -> str:
    """The text, within GitHub's limit however long the range is."""
    old, new = bump.old.triton, bump.new.triton
    web = _web_address(new.repository)
    span = code(f"{old.commit[:10]}..{new.commit[:10]}")
    span = f"[{span}]({web}/compare/{old.commit}...{new.commit})" if web else span
    head = [
        "\n".join(f"- **{what}:** {code(detail, 400)}" for what, detail in headlines(bump)),
        f"{text.plural(len(bump.commits), 'commit')} on {code(new.branch)}: {span}",
        f"torch must require {code(bump.new.requirement)}",
        "## Results",
        *_results(reports, diffs),
    ]
    start = "\n\n".join(filter(None, head))
    return (
        "\n\n".join([start, *_commit_lists(bump.commits, web, MAX_BODY_BYTES - _size(start))])
        + "\n"
    )


def _results(reports: Sequence[Report], diffs: Sequence[Diff]) -> list[str]:
    given = {report.kind for report in reports} | ({"diff"} if diffs else set())
    absent = [kind for kind in ("audit", "smoke", "gpu", "diff") if kind not in given]
    parts = [f"Not run: {', '.join(absent)}."] * bool(absent)
    for part in (*map(_report, reports), *(diff.to_markdown(25) for diff in diffs)):
        if sum(map(_size, parts)) + _size(part) > _RESULT_BYTES:
            return [*parts, "More results did not fit."]
        parts.append(part)
    return parts


def _report(report: Report) -> str:
    label = f"{report.kind}{' (CUDA only)' * report.cuda_only} {report.verdict}"
    lines = [f"**{label}**: {findings.tally(report.findings)}, {code(report.wheel)}"]
    serious = [finding for finding in report.findings if finding.severity != Severity.WARNING]
    return "\n".join(
        lines + [f"- {code(f'{f.rule}: {f.file}: {f.message}', 300)}" for f in serious[:10]]
    )


def _commit_lists(commits: Sequence[Commit], web: str | None, room: int) -> Iterator[str]:
    grouped: dict[str, list[Commit]] = {name: [] for name in GROUPS}
    for commit in commits:
        grouped[group_of(commit)].append(commit)
    groups = [(name, group) for name, group in grouped.items() if group]
    for index, (name, group) in enumerate(groups):
        # An earlier group matters more, and may take half of what is left.
        share = room if index == len(groups) - 1 else room // 2
        lines = [f"## {name} ({len(group):,})", ""]
        for commit in group:
            short = code(commit.id[:10])
            link = f"[{short}]({web}/commit/{commit.id})" if web else short
            line = f"- {link} {code(commit.subject, 120)}"
            if (share := share - _size(line)) < 100:
                lines.append(f"- and {len(group) - len(lines) + 2:,} more")
                break
            lines.append(line)
        room -= sum(map(_size, lines))
        yield "\n".join(lines)


def _web_address(repository: str) -> str | None:
    match = re.fullmatch(
        r"(https://github\.com/[\w.-]+/[\w.-]+?)(\.git)?/?", text.without_credentials(repository)
    )
    return match[1] if match else None


def _size(part: str) -> int:
    return len(part.encode()) + 2
