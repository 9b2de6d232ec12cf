"""The cache: downloads by content hash, and stage results by the hash of what made them."""

import fcntl
import hashlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wheelbuilder.base import console, files
from wheelbuilder.base.errors import BadInput

# Each file's size and hash. It is written last, so an entry that has one is whole.
_MANIFEST = ".manifest.json"
_KEY_DIGITS = 20
# A lock that is held for less than this is not worth a message.
_SILENT_WAIT_SECONDS = 0.5
_NEEDS_NO_QUOTING = re.compile(r"[\w/.+-]{1,120}", re.ASCII)


def digest(*parts: object) -> str:
    """The sha256 of a combination of values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def key(*parts: object) -> str:
    """A short, stable name for a combination of values."""
    return digest(*parts)[:_KEY_DIGITS]


class Entry(NamedTuple):
    """A folder in the cache, and whether it had to be made just now."""

    folder: Path
    is_new: bool


@dataclass(frozen=True)
class Cache:
    """A folder that any number of wheelbuilder processes can share, and that is safe to delete."""

    root: Path

    @classmethod
    def default(cls) -> "Cache":
        """`$WHEELBUILDER_CACHE`, or `wheelbuilder` in the user's cache folder."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        chosen = os.environ.get("WHEELBUILDER_CACHE") or home / "wheelbuilder"
        return cls(_unquoted_path(Path(chosen).expanduser().resolve()))

    def folder(self, *parts: str) -> Path:
        """A folder in the cache, created if need be."""
        try:
            return files.make_folder(self.root.joinpath(*parts))
        except BadInput as error:
            raise BadInput(error.cause, "Set WHEELBUILDER_CACHE to a writable folder.") from error

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold a lock that the kernel releases if this process dies."""
        import filelock  # slow to import, and many commands take no lock

        lock = filelock.FileLock(self.folder("locks") / f"{name}.lock")
        try:
            lock.acquire(timeout=_SILENT_WAIT_SECONDS)
        except filelock.Timeout:
            console.say(f"    waiting for another wheelbuilder that is working on {name}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's disk. Those of killed runs are swept up."""
        # Without the outer lock, another run could sweep the folder before it is marked in use.
        with self.lock("scratch"):
            self._sweep()
            folder = Path(tempfile.mkdtemp(dir=self.folder("scratch")))
            in_use = os.open(folder, os.O_RDONLY)
            fcntl.flock(in_use, fcntl.LOCK_EX)
        try:
            yield folder
        finally:
            files.remove_tree(folder)
            os.close(in_use)

    def _sweep(self) -> None:
        """Remove each scratch folder that can be locked: its owner is gone."""
        for folder in self.folder("scratch").iterdir():
            with suppress(OSError), ExitStack() as stack:
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                files.remove_tree(folder)

    def has(self, kind: str, name: str) -> bool:
        """Whether an entry is there and intact."""
        return _intact(self.root / kind / name)

    def entry(
        self, kind: str, name: str, fill: Callable[[Path], None], *, hashed: bool = True
    ) -> Path:
        """The folder that `obtain` gives."""
        return self.obtain(kind, name, fill, hashed=hashed).folder

    def obtain(
        self, kind: str, name: str, fill: Callable[[Path], None], *, hashed: bool = True
    ) -> Entry:
        """The folder `kind/name`, which `fill` fills unless it is there and intact.

        It is filled in place, as some results embed their own path, and counts as present only
        once its manifest is written. `hashed=False` checks sizes alone, for very large trees.
        """
        folder = self.folder(kind) / name
        with self.lock(f"{kind}-{name}"):
            if _intact(folder):
                return Entry(folder, is_new=False)
            if (folder / _MANIFEST).exists():
                console.warn(f"the cached {kind} in {folder} is damaged; making it again")
            files.remove_tree(folder)
            folder.mkdir()
            try:
                fill(folder)
                files.write(folder / _MANIFEST, json.dumps(_manifest(folder, hashed)).encode())
            except BaseException:
                files.remove_tree(folder)
                raise
        return Entry(folder, is_new=True)


def _unquoted_path(root: Path) -> Path:
    """A path to the cache that build scripts can leave unquoted: a link, if need be.

    ROCR's CMake files and pkg-config split paths at spaces.
    """
    if _NEEDS_NO_QUOTING.fullmatch(str(root)):
        return root
    links = Path(f"/tmp/wheelbuilder-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    # Anybody can create that name in /tmp first, and could then point builds at their own files.
    status = links.lstat()
    is_private = status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
    if not is_private:
        raise BadInput(
            f"{links} is not this user's private folder",
            "Remove it, or set WHEELBUILDER_CACHE to a path without spaces.",
        )
    link = links / key(str(root))
    with suppress(FileExistsError):
        link.symlink_to(files.make_folder(root))
    return link


def _manifest(folder: Path, hashed: bool) -> dict[str, tuple[int, str]]:
    """Each file's size and sha256, by its path. The hash is empty unless `hashed`."""
    manifest = {}
    for path in folder.rglob("*"):
        # Python rewrites its bytecode as it likes.
        if path.suffix == ".pyc" or not path.is_file():
            continue
        sha256 = files.sha256(path) if hashed else ""
        manifest[str(path.relative_to(folder))] = (path.stat().st_size, sha256)
    return manifest


def _intact(folder: Path) -> bool:
    """Whether every file in the manifest is still as it was written."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        for name, (size, sha256) in manifest.items():
            # A plain string: a toolchain has many thousands of files, and a Path is slow to make.
            if os.stat(f"{folder}/{name}").st_size != size:
                return False
            if sha256 and files.sha256(folder / name) != sha256:
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False  # a file is gone, or the manifest itself is damaged
    return True
