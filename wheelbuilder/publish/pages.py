"""Render the index's pages: PEP 503 HTML that people can read too, and PEP 691/700 JSON.

Rows are formatted by hand, as a template is too slow for ten thousand of them.
"""

import functools
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from html import escape
from urllib.parse import quote

from wheelbuilder.base import text
from wheelbuilder.publish import layout
from wheelbuilder.publish.catalog import Catalog, Entry
from wheelbuilder.reports import export

API_VERSION = "1.1"
_COLUMNS = ("File", "Commit", "ROCm", "Size", "Uploaded", "Checks")
_LABELS = {".report.html": "report", ".cdx.json": "SBOM", ".provenance.json": "provenance"}
_NEEDS_NO_QUOTING = re.compile(r"[A-Za-z0-9_.+-]+")
# A static page cannot know its own address, so the browser fills it in.
_FILL_IN_ADDRESS = (
    "for (const e of document.querySelectorAll('[data-channel]')) "
    "e.textContent = new URL(e.dataset.channel, location).href"
)


class Role(StrEnum):
    """Which page a page is. It says so itself."""

    ROOT = "root"
    CHANNEL = "channel"
    PROJECT = "project"
    REPORTS = "reports"


def root_html(channels: Sequence[str]) -> bytes:
    """The list of channels."""
    items = [
        f'<li><a href="{quote(name)}/">{_text(name)}</a>'
        f"<pre>pip install --index-url {_address(name + '/')} PROJECT</pre></li>\n"
        for name in channels
    ]
    recipe = _uv_recipe("PROJECT", "CHANNEL_URL")
    return _page(Role.ROOT, "Channels", len(channels), f"<ul>\n{''.join(items)}</ul>\n{recipe}")


def channel_html(channel: str, projects: Sequence[str]) -> bytes:
    """A channel's list of projects."""
    items = "".join(f'<li><a href="{quote(name)}/">{_text(name)}</a></li>\n' for name in projects)
    example = projects[0] if len(projects) == 1 else "PROJECT"
    content = f"<ul>\n{items}</ul>\n{_how_to_install(example, './')}"
    # Projects are never taken off, so their number serves as the revision.
    return _page(Role.CHANNEL, channel, len(projects), content)


def channel_json(projects: Sequence[str]) -> bytes:
    """The same, for programs."""
    listed = [{"name": name} for name in projects]
    return json.dumps({"meta": {"api-version": API_VERSION}, "projects": listed}).encode()


def project_html(catalog: Catalog, folder: str) -> bytes:
    """A project's page. Its only anchors are the files, as PEP 503 asks."""
    listed = catalog.listed
    head = "".join(f"<th>{name}</th>" for name in _COLUMNS)
    rows = "\n".join(_row(entry, folder) for entry in listed)
    content = f"""<p>{_text(listed[0].summary) if listed else ""}</p>
{_how_to_install(catalog.project, "../")}
<form action="{layout.REPORTS_PAGE}"><button>Reports, SBOMs and provenance</button></form>
<div class="scroll"><table class="files">
<thead><tr>{head}</tr></thead>
{rows}
</table></div>"""
    return _page(Role.PROJECT, catalog.project, catalog.revision, content)


def project_json(catalog: Catalog, folder: str) -> bytes:
    """The same, for programs."""
    document = {
        "meta": {"api-version": API_VERSION, "_revision": catalog.revision},
        "name": catalog.project,
        "versions": list(dict.fromkeys(entry.version for entry in catalog.listed)),
        "files": [_file(entry, folder) for entry in catalog.listed],
    }
    return json.dumps(document, check_circular=False).encode()


def reports_html(catalog: Catalog, folder: str) -> bytes:
    """Links to what lies beside each of a project's files."""
    rows = []
    for entry in catalog.listed:
        href = _href(entry, folder)
        beside = [
            f'<a href="{href}{s}">{label}</a>' for s, label in _LABELS.items() if s in entry.extras
        ]
        rows.append(f"<tr><td>{_text(entry.filename)}</td><td>{', '.join(beside)}</td></tr>\n")
    content = f'<p><a href="./">The files</a></p>\n<table>\n{"".join(rows)}</table>'
    return _page(Role.REPORTS, f"{catalog.project}: reports", catalog.revision, content)


def _page(role: Role, title: str, revision: int, content: str) -> bytes:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="pypi:repository-version" content="{API_VERSION}">
<meta name="wheelbuilder:revision" content="{revision}">
<meta name="wheelbuilder:page" content="{role}">
<title>{_text(title)}</title>
<style>
{export.STYLE.read_text()}</style>
</head>
<body onload="{_FILL_IN_ADDRESS}">
<h1>{_text(title)}</h1>
{content}
</body>
</html>
""".encode()


def _how_to_install(project: str, channel: str) -> str:
    address = _address(channel)
    command = f"<pre>pip install --index-url {address} {_text(project)}</pre>"
    return f"{command}\n{_uv_recipe(project, address)}"


def _uv_recipe(project: str, address: str) -> str:
    return f"""<details><summary>With uv, in pyproject.toml</summary><pre>[[tool.uv.index]]
name = "rocm-wheels"
url = "{address}"
explicit = true

[tool.uv.sources]
{_text(project)} = {{ index = "rocm-wheels" }}</pre></details>"""


def _address(relative: str) -> str:
    return f'<span data-channel="{quote(relative)}">CHANNEL_URL</span>'


@functools.lru_cache(maxsize=256)  # most values recur in every row
def _text(value: str) -> str:
    return escape(value if value.isprintable() else text.one_line(value))


def _href(entry: Entry, folder: str) -> str:
    """A relative link. `+` becomes %2B, which S3 would otherwise read as a space."""
    if entry.key != f"{folder}/{entry.filename}":  # adopted where it lay
        return quote(posixpath.relpath(f"/{entry.key}", f"/{folder}"))
    if _NEEDS_NO_QUOTING.fullmatch(entry.filename):  # `quote` is the slowest step of a publish
        return entry.filename.replace("+", "%2B")
    return quote(entry.filename)


def _row(entry: Entry, folder: str) -> str:
    href = f"{_href(entry, folder)}#sha256={_text(entry.sha256)}"
    link = f'<a href="{href}"{"".join(_attributes(entry))}>{_text(entry.filename)}</a>'
    if entry.yanked is not None:
        link += f'<br><span class="badge failed">yanked</span> {_text(entry.yanked)}'
    cells = (
        link,
        f"<code>{_text(entry.commit[:10])}</code>",
        _text(entry.rocm),
        text.size(entry.size),
        _text(entry.uploaded[:10]),
        "<br>".join(_checks(entry)),
    )
    return f"<tr><td>{'</td><td>'.join(cells)}</td></tr>"


def _attributes(entry: Entry) -> Iterator[str]:
    if entry.requires_python:
        yield f' data-requires-python="{_text(entry.requires_python)}"'
    if layout.METADATA in entry.extras:
        claim = f"sha256={_text(entry.extras[layout.METADATA])}"
        # PEP 714 renamed the attribute; older installers know only the first name.
        yield f' data-dist-info-metadata="{claim}" data-core-metadata="{claim}"'
    # No PEP gives HTML a time. uv reads this one, and `--exclude-newer` hides a file that has none.
    yield f' data-upload-time="{_text(entry.uploaded)}"'
    if entry.yanked is not None:
        yield f' data-yanked="{_text(entry.yanked)}"'


def _checks(entry: Entry) -> Iterator[str]:
    for label, targets in (("compiled", entry.compiled), ("ran on", entry.tested)):
        if targets:
            yield f'<span class="badge passed">{label}</span> {_text(" ".join(targets))}'
    for gate, what in entry.waived.items():
        yield f'<span class="badge waived">{_text(gate)} waived</span> {_text(what)}'
    for warning in entry.warnings:
        yield f'<span class="badge warning">warning</span> {_text(warning)}'


def _file(entry: Entry, folder: str) -> dict[str, object]:
    metadata = entry.extras.get(layout.METADATA)
    described: dict[str, object] = {
        "filename": entry.filename,
        "url": _href(entry, folder),
        "hashes": {"sha256": entry.sha256},
        "size": entry.size,
        "upload-time": entry.uploaded,
        "core-metadata": {"sha256": metadata} if metadata else False,
        # PEP 691 takes a reason only if it is not empty.
        "yanked": entry.yanked or entry.yanked is not None,
    }
    if entry.requires_python:
        described["requires-python"] = entry.requires_python
    return described
