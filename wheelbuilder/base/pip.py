"""Published wheels, through pip: it knows the user's index, proxy and certificates."""

import json
import re
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import console, download, process
from wheelbuilder.base.download import Origin
from wheelbuilder.base.errors import CouldNotRun, NotThere

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")
_UPSTREAM_PLATFORMS = (
    "manylinux_2_27_x86_64.manylinux_2_28_x86_64",
    "manylinux_2_17_x86_64.manylinux2014_x86_64",
)
_REMEDY = "Check that pip can reach its index (`pip config list`)."
_UNREACHABLE = re.compile(r"Retrying \(|Could not fetch URL|ConnectionError|HTTP error 5|timed out")


@dataclass(frozen=True)
class Release:
    """A project's x86-64 manylinux wheel for one CPython."""

    project: str
    version: str
    python: str

    @property
    def tag(self) -> str:
        """Its Python tag."""
        return f"cp{self.python.replace('.', '')}"

    @property
    def filename(self) -> str:
        """The name that it is cached under. Only the index knows its platform tags."""
        project = self.project.replace("-", "_")
        return f"{project}-{self.version}-{self.tag}-{self.tag}-linux_x86_64.whl"

    def origins(self, mirrors: Sequence[str] = ()) -> list[Origin]:
        """Where to get it: the mirrors, under the names that upstream uses, and then pip."""
        names = (self.filename.replace("linux_x86_64", tags) for tags in _UPSTREAM_PLATFORMS)
        mirrored = [origin for name in names for origin in download.mirrored(name, mirrors)]
        return [*mirrored, Origin(f"pip ({self.project}=={self.version})", self._save)]

    def sha256(self) -> str | None:
        """Its hash, or None if the index has no such wheel."""
        dry_run = ["install", "--dry-run", "--ignore-installed", "--quiet", "--report", "-"]
        result = process.run([*PIP, *dry_run, "--target", "unused", *self._selection()])
        if not result.ok:
            failure = _failure(result.tail)
            if isinstance(failure, NotThere):
                return None
            raise failure
        found = json.loads(result.stdout)["install"][0]["download_info"]
        return str(found["archive_info"]["hashes"]["sha256"])

    def _selection(self) -> list[str]:
        tags = [f"manylinux_2_{minor}" for minor in range(28, 16, -1)] + ["manylinux2014"]
        return [
            *("--no-deps", "--only-binary=:all:", "--implementation=cp"),
            f"--python-version={self.python}",
            *(f"--platform={tag}_x86_64" for tag in tags),
            *("--retries=1", "--", f"{self.project}=={self.version}"),
        ]

    def _save(self, destination: Path) -> None:
        folder = destination.with_name("pip")
        printed: deque[str] = deque(maxlen=20)
        argv = [*PIP, "download", "--no-cache-dir", "--progress-bar=raw", "--dest", str(folder)]
        with console.progress(destination.name, in_bytes=True) as update:

            def on_line(line: str) -> None:
                if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
                    update(int(match[1]), int(match[2]) or None)
                else:
                    printed.append(line)

            code = process.stream([*argv, *self._selection()], on_line)
        if code != 0:
            raise _failure("\n".join(printed))
        next(folder.glob("*.whl")).replace(destination)


def _failure(output: str) -> CouldNotRun:
    # pip ends with "No matching distribution" for an index that is down, too.
    if _UNREACHABLE.search(output):
        return CouldNotRun("pip cannot reach its index", _REMEDY, output)
    kind = NotThere if "No matching distribution" in output else CouldNotRun
    return kind(output.strip().rpartition("\n")[2], _REMEDY, output)
