"""The Simple API's pages: PEP 503 HTML that people can read too, and PEP 691/700 JSON."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from html import escape
from html.parser import HTMLParser
from urllib.parse import quote

from wheelbuilder.base import text
from wheelbuilder.publish.catalog import Catalog, Entry
from wheelbuilder.reports import export

API_VERSION = "1.1"
METADATA = ".metadata"
_LABELS = {".cdx.json": "SBOM", ".provenance.json": "provenance", ".report.html": "report"}


def project_html(catalog: Catalog, folder: str) -> bytes:
    """A project's page. Rows are formatted here, as a template is too slow for 10,000 of them."""
    listed = catalog.listed
    head = "".join(
        f"<th>{name}</th>" for name in ("File", "Commit", "ROCm", "Size", "Uploaded", "Checks")
    )
    rows = "\n".join(_row(entry, folder) for entry in listed)
    summary = f"<p>{_text(listed[0].summary)}</p>\n" if listed else ""
    table = f'<table class="files">\n<thead><tr>{head}</tr></thead>\n{rows}\n</table>'
    return _page(catalog.project, catalog.revision, f'{summary}<div class="scroll">{table}</div>')


def project_json(catalog: Catalog, folder: str) -> bytes:
    """The same, for programs."""
    listed = catalog.listed
    document = {
        "meta": {"api-version": API_VERSION, "_revision": catalog.revision},
        "name": catalog.project,
        "versions": list(dict.fromkeys(entry.version for entry in listed)),
        "files": [_file(entry, folder) for entry in listed],
    }
    return json.dumps(document).encode()


def channel_html(channel: str, projects: Sequence[str]) -> bytes:
    """A channel's list of projects."""
    items = "".join(f'<li><a href="{quote(name)}/">{_text(name)}</a></li>\n' for name in projects)
    return _page(channel, len(projects), f"<ul>\n{items}</ul>")


def channel_json(projects: Sequence[str]) -> bytes:
    """The same, for programs."""
    listed = [{"name": name} for name in projects]
    return json.dumps({"meta": {"api-version": API_VERSION}, "projects": listed}).encode()


def anchors(page: bytes) -> list[dict[str, str]]:
    """The attributes of each link on anybody's page."""
    parser = _Anchors()
    parser.feed(page.decode(errors="replace"))
    return parser.found


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.found.append({name: value or "" for name, value in attrs})


def _page(title: str, revision: int, content: str) -> bytes:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="pypi:repository-version" content="{API_VERSION}">
<meta name="wheelbuilder:revision" content="{revision}">
<title>{_text(title)}</title>
<style>
{export.STYLE.read_text()}</style>
</head>
<body>
<h1>{_text(title)}</h1>
{content}
</body>
</html>
""".encode()


def _text(value: str) -> str:
    return escape(value if value.isprintable() else text.one_line(value))


def _href(entry: Entry, folder: str) -> str:
    """A relative link. `+` becomes %2B, which S3 would otherwise read as a space."""
    beside = entry.key == f"{folder}/{entry.filename}"
    return quote(entry.filename if beside else posixpath.relpath(f"/{entry.key}", f"/{folder}"))


def _row(entry: Entry, folder: str) -> str:
    href = _href(entry, folder)
    attributes = f'href="{href}#sha256={_text(entry.sha256)}"{"".join(_attributes(entry))}'
    link = f"<a {attributes}>{_text(entry.filename)}</a>"
    yanked = (
        ""
        if entry.yanked is None
        else f'<br><span class="badge failed">yanked</span> {_text(entry.yanked)}'
    )
    extras = ", ".join(
        f'<a href="{href}{suffix}">{label}</a>'
        for suffix, label in _LABELS.items()
        if suffix in entry.extras
    )
    cells = (
        f'{link}{yanked}<br><span class="dim">{extras}</span>',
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
    if digest := _text(entry.extras.get(METADATA, "")):
        # PEP 714 renamed the attribute; older installers know only the first name.
        yield f' data-dist-info-metadata="sha256={digest}" data-core-metadata="sha256={digest}"'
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
    described: dict[str, object] = {
        "filename": entry.filename,
        "url": _href(entry, folder),
        "hashes": {"sha256": entry.sha256},
        "size": entry.size,
        "upload-time": entry.uploaded,
        "core-metadata": {"sha256": entry.extras[METADATA]} if METADATA in entry.extras else False,
        "yanked": False if entry.yanked is None else entry.yanked or True,
    }
    return (
        {**described, "requires-python": entry.requires_python}
        if entry.requires_python
        else described
    )
