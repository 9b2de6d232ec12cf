"""Recognise the items that the first release kept straight in a cache's root.

There they lie among whatever else the user has, and a name proves nothing. An item is ours only if
that release noted its use, no link leads to it, and its content is what wheelbuilder writes.
`cache prune` removes them. Only the downloads are still used, as their hashes vouch for them.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.manifests import Manifest

_KEY = "[0-9a-f]{20}"
_CELL_KEYS = {"cells", "facts", "listings", "sources"}
_BARE_CLONE = ("HEAD", "config", "objects", "refs")


@dataclass(frozen=True)
class FlatCache:
    """What the first release left in `root`."""

    root: Path

    def items(self) -> Iterator[Path]:
        """Each `KIND/NAME` that is proved to be ours, down to its last file."""
        if not (self.root / "used").is_dir():
            return
        for folder in filter(self._is_plain, self.root.iterdir()):
            with suppress(OSError):  # a file, or a folder of somebody else's
                yield from filter(self._is_ours, folder.iterdir())

    def stamps(self, claim: str) -> Path:
        """Where that release noted the hashes of an entry's files."""
        return self.root / "stamps" / f"{claim}.json"

    def use_mark(self, claim: str) -> Path:
        """The empty file whose time says when that release last used an item."""
        return self.root / "used" / claim

    def forget(self, claim: str) -> None:
        """Drop that release's notes on an item that was proved to be ours, and is gone."""
        if self._was_used(claim):
            self.use_mark(claim).unlink(missing_ok=True)
            stamps = self.stamps(claim)
            if self._is_plain(stamps) and Manifest.are_stamps(stamps):
                stamps.unlink(missing_ok=True)

    def _is_ours(self, path: Path) -> bool:
        try:
            return self._is_plain(path) and self._has_our_content(path)
        except (OSError, EOFError, BadInput, zlib.error):
            return False  # what cannot be read is not proved

    def _has_our_content(self, path: Path) -> bool:
        kind = path.parent.name
        if kind == "downloads":
            return self._is_download(path)
        if kind == "cells":  # they were written without a lock, so their use was not noted
            return _is_cell_file(path)
        if not self._was_used(f"{kind}-{path.name}"):
            return False
        if kind == "git":
            return _is_clone(path)
        if kind == "work":
            return _is_build_folder(path)
        return Manifest(path, self.stamps(f"{kind}-{path.name}")).lists_everything()

    def _is_download(self, folder: Path) -> bool:
        held = list(folder.iterdir())
        # A file that was fetched for locking had no hash yet, and was noted under its name.
        names = (folder.name, *(path.name for path in held))
        if not (held and any(self._was_used(f"download-{name}") for name in names)):
            return False
        return all(
            path.is_file() and not path.is_symlink() and files.sha256(path) == folder.name
            for path in held
        )

    def _was_used(self, claim: str) -> bool:
        mark = self.use_mark(claim)
        try:
            return self._is_plain(mark) and mark.is_file() and mark.stat().st_size == 0
        except OSError:
            return False

    def _is_plain(self, path: Path) -> bool:
        """Whether neither a path nor its folder is a link. The root itself may be one."""
        return not path.is_symlink() and (path.parent == self.root or not path.parent.is_symlink())


def _is_cell_file(path: Path) -> bool:
    if not (re.fullmatch(rf"{_KEY}\.json\.gz", path.name) and path.is_file()):
        return False
    with gzip.open(path) as stream:
        return files.parse_json(stream.read(files.MAX_JSON_BYTES), path).keys() == _CELL_KEYS


def _is_clone(folder: Path) -> bool:
    has_our_name = re.fullmatch(rf"\w+-{_KEY}", folder.name) is not None
    return has_our_name and all((folder / part).exists() for part in _BARE_CLONE)


def _is_build_folder(folder: Path) -> bool:
    """A build begins by writing the key of its settings there."""
    stamps = filter(Path.is_file, folder.glob("settings-3.*"))
    return any(re.fullmatch(_KEY, files.read_text(stamp)) for stamp in stamps)
