"""A pin set's patch files: which files they change, and applying them."""

import codecs
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.base.git import Git
from wheelbuilder.pins import shipping

_MAX_BYTES = 100_000_000
_MOVE = re.compile(r"^(?:rename|copy) from (.*)\n(?:rename|copy) to (.*)$", re.MULTILINE)
# A file's header, up to the mode of a symbolic link or of a submodule.
_LINK = re.compile(
    r"^diff --git .* \"?b/(.*)\n(?:old mode .*\n)?(?:[a-z ]+ mode|index \S+) 1[26]0000$",
    re.MULTILINE,
)
# The user's settings must not decide whether, or how, a patch applies.
_APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")


@dataclass(frozen=True)
class Patch:
    """A patch file. Its paths are those of Triton's tree."""

    name: str
    content: bytes

    @property
    def sha256(self) -> str:
        """The file's hash, as the build record has it."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def paths(self) -> list[str]:
        """Each file that it reads or writes. Raises CheckFailed if it is not a patch."""
        written = _written_paths(self.name, _cleaned(self.content))
        return list(dict.fromkeys([*written, *(old for old, _ in _MOVE.findall(self._text))]))

    @property
    def obstacle(self) -> str | None:
        """The first file that keeps it from being applied to a wheel."""
        found = [path for path in self.paths if shipping.needs_compiler(path)]
        found += _LINK.findall(self._text)
        for old, new in _MOVE.findall(self._text):
            # A wheel has only one end of a move into or out of the files that ship.
            if bool(shipping.place_in_wheel(old)) != bool(shipping.place_in_wheel(new)):
                found.append(old)
        return next(iter(found), None)

    def apply(self, git: Git, leave_out: Iterable[str] = ()) -> None:
        """Apply it in git's folder, except to the files in `leave_out`. Raises CheckFailed."""
        # git reads each of these as a pattern.
        excluded = ["--exclude=" + re.sub(r"([*?\[])", r"\\\1", path) for path in leave_out]
        command = (*_APPLY, *excluded)
        # A patch to CRLF files has such endings too, but not in its own first line.
        was_converted = self.content.split(b"\n", 1)[0].endswith(b"\r")
        if was_converted or not git.attempt(*command, stdin=self.content).ok:
            result = git.attempt(*command, stdin=_cleaned(self.content))
            remedy = "Rebase the patch on the pinned commit, or drop it."
            result.require(f"apply {self.name}", remedy, CheckFailed)

    @property
    def _text(self) -> str:
        return _cleaned(self.content).decode(errors="replace")


def read(path: Path) -> Patch:
    """The patch in a file. Raises BadInput if that is missing or huge."""
    return Patch(path.name, files.read_bytes(path, _MAX_BYTES))


def why_compile(paths: Sequence[Path]) -> str | None:
    """Why these patches cannot be applied to a wheel; None if they can."""
    for path in paths:
        try:
            obstacle = read(path).obstacle
        except (BadInput, CheckFailed):
            return f"{path.name} cannot be read as a patch"
        if obstacle:
            return f"{path.name} changes {obstacle}"
    return None


def workplace(folder: Path) -> Git:
    """git in a folder of loose files, as the top of a tree even if a repository surrounds it."""
    git = Git(folder, settings={"core.fileMode": "true", "core.attributesFile": os.devnull})
    git.run("init", "--quiet", "--template=")
    return git


def _cleaned(content: bytes) -> bytes:
    """An editor may have given the whole patch a BOM and CRLF endings, which the tree lacks."""
    plain = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    # A binary hunk ends with an empty line; any other patch is unharmed by one.
    return plain.rstrip(b"\n") + b"\n\n"


@functools.lru_cache(maxsize=64)
def _written_paths(name: str, content: bytes) -> tuple[str, ...]:
    # In a folder of some repository, git would pass over the files outside that folder.
    listed = Git(Path("/")).attempt(*_APPLY, "--numstat", "-z", stdin=content)
    listed.require(f"read {name} as a patch", "Write it with `git diff`.", CheckFailed)
    rows = listed.stdout.decode(errors="replace").split("\0")
    return tuple(row.split("\t", 2)[2] for row in rows if row)
