"""A pin set's patch files: reading them as people save them, and applying them."""

import codecs
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import files, process, text
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.base.git import Git, blob_hash
from wheelbuilder.pins import diffs, placing, shipping
from wheelbuilder.pins.diffs import FileDiff
from wheelbuilder.pins.placing import Placement

_MAX_BYTES = 100_000_000
# The user's settings must not decide whether, or how, a patch applies.
_APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")
_WRITE_IT = "Write it with `git diff --binary` or `diff -ruN`."
_FROM_THE_TOP = "Write it with `git diff` at the top of Triton's tree"
# What `diff -r` says in place of a change that it does not write down.
_LEFT_OUT = re.compile(r"Only in .*|(Binary files|Files|Symbolic links) .* differ")
# What building, importing and editing leave in a tree.
_LITTER = re.compile(
    r"[/ ](__pycache__|build|dist|venv|\.[\w-]+)(/|:|$)"
    r"|(\.(pyc|so|orig|rej|bak|swp|patch|diff|egg-info)|~)( differ)?$"
)


@dataclass(frozen=True)
class Patch:
    """A patch. `sha256` is of the file as it was saved, as the build record has it."""

    name: str
    sha256: str
    changes: tuple[FileDiff, ...]

    @functools.cached_property
    def obstacle(self) -> str | None:
        """The first file that keeps it from being applied to a wheel."""
        return placing.obstacle(self.changes)


def read(path: Path) -> Patch:
    """The patch in a file. Raises BadInput if that is missing, huge or no whole patch."""
    if path.is_dir():
        raise BadInput(
            f"{path} is a folder, not a patch", "List each of its patches in triton.patches."
        )
    return parse(path.name, files.read_bytes(path, _MAX_BYTES))


@functools.lru_cache(maxsize=64)
def parse(name: str, content: bytes) -> Patch:
    """The patch that a file of this name holds. Raises BadInput if it is no whole patch."""
    if not content.strip():
        raise BadInput(
            f"{name} is empty, not a patch",
            "Write it again (`git diff HEAD` has staged changes too), or drop it.",
        )
    try:
        diff = diffs.parse(_as_written(name, content))
    except ValueError as error:
        raise BadInput(f"cannot read {name} as a patch: {error}", _WRITE_IT) from error
    if not diff.files and b"\x1b[" in content:
        raise BadInput(
            f"cannot read {name} as a patch: it has colour codes",
            "Write it again with --color=never.",
        )
    for remark in diff.remarks:
        if _LEFT_OUT.fullmatch(remark) and not _LITTER.search(remark):
            raise BadInput(
                f"{name} lacks a change that it mentions: {remark}",
                f"{_WRITE_IT} If the change is not wanted, delete that line.",
            )
    if not diff.files:
        raise BadInput(f"cannot read {name} as a patch: it holds no unified diff", _WRITE_IT)
    return Patch(name, hashlib.sha256(content).hexdigest(), diff.files)


def why_compile(paths: Sequence[Path]) -> str | None:
    """Why these patches cannot be applied to a wheel; None if they can.

    Raises BadInput if any of them cannot be read, which no compiler would mend.
    """
    for patch in [read(path) for path in paths]:
        if patch.obstacle:
            return f"{patch.name} changes {patch.obstacle}"
    return None


class Workplace:
    """A folder in which patches are applied to a tree, one after another.

    `tree` lists the tree's files. Those that the folder lacks are put there by `provide`, when a
    patch first needs them. With `is_wheel`, changes to files that do not ship are passed over.
    """

    def __init__(
        self,
        folder: Path,
        tree: Iterable[str],
        provide: Callable[[str], None] = lambda path: None,
        *,
        is_wheel: bool = False,
    ) -> None:
        self._folder, self._provide, self._is_wheel = folder, provide, is_wheel
        self._tree = set(tree)
        self._unseen = set(self._tree)
        settings = {"core.fileMode": "true", "core.attributesFile": os.devnull}
        self._git = Git(folder, settings=settings)
        # In a folder of some other repository, git would take paths from that one's top.
        self._git.run("init", "--quiet", "--template=")

    def apply(self, patch: Patch) -> list[str]:
        """Apply a patch, and return the paths that it read or wrote.

        Raises CheckFailed if it does not apply, and BadInput if it would in several places.
        """
        placement = self._placement(patch)
        self._run(patch, placement).require(
            f"apply {patch.name}", "Rebase the patch on the pinned commit, or drop it.", CheckFailed
        )
        paths = [path for path in placing.paths_of(placement) if self._holds(path)]
        self._tree.difference_update(paths)
        self._tree.update(path for path in paths if os.path.lexists(self._folder / path))
        return paths

    def _placement(self, patch: Patch) -> Placement:
        possible = placing.fitting(patch.changes, self._tree, is_wheel=self._is_wheel)
        named = text.some(placing.named(patch.changes))
        if not possible:
            whose, otherwise = "the tree", "."
            if self._is_wheel:
                whose, otherwise = "the wheel", ", or build with --from-source."
            raise CheckFailed(
                f"could not apply {patch.name}: {whose} does not have all of {named}",
                f"{_FROM_THE_TOP}, on the pinned commit{otherwise}",
            )
        for placement in possible:
            for path in self._unseen.intersection(placing.paths_of(placement)):
                self._provide(path)
                self._unseen.remove(path)
        if len(possible) == 1:
            return possible[0]

        # Several folders have such files, as AMD's and NVIDIA's back ends do.
        possible = [p for p in possible if self._was_made_from(patch, p)] or possible
        applying = [p for p in possible if self._run(patch, p, "--check").ok]
        if len(applying) > 1:
            places = text.some([placement[0][1] for placement in applying])
            raise BadInput(
                f"{patch.name} does not say which of these it changes: {places}",
                f"{_FROM_THE_TOP}.",
            )
        return (applying or possible)[0]

    def _was_made_from(self, patch: Patch, placement: Placement) -> bool:
        """Whether one of the files has the very hash that git noted in the patch."""
        for change, (old, _) in zip(patch.changes, placement, strict=True):
            path = self._folder / old
            if not (change.old_blob and old in self._tree and path.is_file()):
                continue
            if blob_hash(path.read_bytes()).startswith(change.old_blob):
                return True
        return False

    def _run(self, patch: Patch, placement: Placement, *options: str) -> process.Finished:
        kept = [n for n, (_, new) in enumerate(placement) if self._holds(new)]
        if not kept:
            return process.Finished(0, b"", b"")
        changes = [patch.changes[n] for n in kept]
        content = diffs.dumps(changes, [placement[n] for n in kept])
        if not any(change.has_context for change in changes):
            options += ("--unidiff-zero",)  # or git would put added lines at the end of the file
        result = self._git.attempt(*_APPLY, *options, stdin=content)
        if not result.ok and b"\r\n" in content:
            # It may have been made in a checkout with CRLF endings, which this tree lacks.
            return self._git.attempt(*_APPLY, *options, stdin=content.replace(b"\r\n", b"\n"))
        return result

    def _holds(self, path: str) -> bool:
        return not self._is_wheel or shipping.place_in_wheel(path) is not None


def _as_written(name: str, content: bytes) -> bytes:
    """A patch without the encoding, the BOM or the CRLF endings that a shell or editor gave it."""
    if files.encoding_of(content) == "utf-16":
        return files.decode(content, name).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    # A patch to CRLF files has such endings too, but not in its own first line.
    was_converted = content.partition(b"\n")[0].endswith(b"\r")
    return content.replace(b"\r\n", b"\n") if was_converted else content
