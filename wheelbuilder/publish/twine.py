"""Upload to any index that takes twine's uploads."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wheelbuilder.base import process, text
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun
from wheelbuilder.publish import links, store
from wheelbuilder.publish.http_store import HttpStore
from wheelbuilder.reports.findings import Finding, Rule, Severity
from wheelbuilder.wheel.archive import Wheel

PYPI_LIMIT_BYTES = 100 << 20
REFUSED = Rule(
    "pypi-refuses", Severity.ERROR, "Fix the wheel; or, for an index that takes it, add --not-pypi."
)
_TWINE = (sys.executable, "-m", "twine", "--no-color")


def refusals(wheel: Wheel) -> Iterator[Finding]:
    """What PyPI would refuse after the upload."""
    store.require_extra("twine", "twine")
    direct = [
        line for line in wheel.metadata.get_all("Requires-Dist", []) if re.match(r"[^;]*@", line)
    ]
    checked = process.run([*_TWINE, "check", wheel.path.absolute()])
    problems = {
        f"has the local version {wheel.name.version}": "+" in wheel.name.version,
        "has a plain linux tag": any(tag.platform.startswith("linux") for tag in wheel.name.tags),
        f"is over PyPI's default limit of {PYPI_LIMIT_BYTES >> 20} MiB": wheel.size
        > PYPI_LIMIT_BYTES,
        f"requires a URL: {text.some(direct)}": bool(direct),
        f"fails `twine check`: {' '.join(checked.tail.split())}": not checked.ok,
    }
    return (REFUSED.found(wheel.path.name, problem) for problem, holds in problems.items() if holds)


@dataclass(frozen=True)
class Repository:
    """`simple` is where its pages are, if they can be read to tell equal bytes from others."""

    location: str
    simple: str | None

    @classmethod
    def at(cls, location: str, simple: str | None) -> "Repository":
        """Most servers have their pages at `simple` below the upload address."""
        store.require_extra("twine", "twine")
        guess = (
            None
            if location.startswith("twine:")
            else f"{location.rstrip('/').removesuffix('/legacy')}/simple"
        )
        return cls(location, (simple or guess or "").rstrip("/") or None)

    def has(self, project: str, filename: str, sha256: str) -> bool:
        """Whether these very bytes are there. Raises CheckFailed if others have their name."""
        stored = self._stored_hash(project, filename)
        if stored not in (None, sha256):
            raise _taken(filename)
        return stored is not None

    def upload(self, project: str, path: Path, sha256: str) -> None:
        """Upload one file. Credentials come from twine's own settings, never from arguments."""
        name = self.location.removeprefix("twine:")
        env = (
            {"TWINE_REPOSITORY": name} if name != self.location else {"TWINE_REPOSITORY_URL": name}
        )
        argv = [
            *_TWINE,
            "upload",
            "--non-interactive",
            "--disable-progress-bar",
            str(path.absolute()),
        ]
        result = process.run(
            argv, env=process.environment(**env, COLUMNS="400"), waits_for=self.location
        )
        # The reply may have been lost, or another publisher may have been quicker.
        if result.ok or self.has(project, path.name, sha256):
            return
        # All of it: warnings on stderr can push twine's own words out of the last lines.
        printed = (result.stdout + result.stderr).decode(errors="replace")
        if re.search(r"409 Conflict|already exist", printed):
            raise _taken(path.name)
        refused = re.search(r"HTTPError: 4(?!29|08)|NonInteractive|InvalidConfiguration", printed)
        remedy = "Check the address, and TWINE_USERNAME and TWINE_PASSWORD."
        result.require(f"upload {path.name}", remedy, BadInput if refused else CouldNotRun)

    def _stored_hash(self, project: str, filename: str) -> str | None:
        if not self.simple:
            return None
        try:
            page = HttpStore(self.simple).read(f"{project}/index.html", follow=False) or b""
        except CouldNotRun:
            return None  # pages may need other credentials; the upload itself still refuses
        for anchor in links.anchors(page):
            link = urlsplit(anchor["href"])
            if unquote(link.path).rpartition("/")[2] == filename and link.fragment.startswith(
                "sha256="
            ):
                return link.fragment.removeprefix("sha256=").lower()
        return None


def _taken(filename: str) -> CheckFailed:
    return CheckFailed(
        f"the index has {filename} already, and not with these bytes as far as its pages show",
        "Published names are write-once: raise wheel.build in the pin file, and build again.",
    )
