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

_MANIFEST = ".manifest.json"


def digest(*parts: object) -> str:
    """The sha256 of a combination of values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def key(*parts: object) -> str:
    """A short, stable name for a combination of values."""
    return digest(*parts)[:20]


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
        return cls(_plain(Path(chosen).expanduser().resolve()))

    def folder(self, *parts: str) -> Path:
        """A folder in the cache, created if need be."""
        try:
            return files.make_folder(self.root.joinpath(*parts))
        except BadInput as error:
            raise BadInput(error.cause, "Set WHEELBUILDER_CACHE to a writable folder.") from error

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold a lock that the kernel releases if this process dies."""
        import filelock

        lock = filelock.FileLock(self.folder("locks") / f"{name}.lock")
        try:
            lock.acquire(timeout=0.5)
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
        self, kind: str, name: str, make: Callable[[Path], None], *, hashed: bool = True
    ) -> Path:
        """The folder that `obtain` gives."""
        return self.obtain(kind, name, make, hashed=hashed).folder

    def obtain(
        self, kind: str, name: str, make: Callable[[Path], None], *, hashed: bool = True
    ) -> Entry:
        """The folder `kind/name`, which `make` fills unless it is there and intact.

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
                make(folder)
                files.write(folder / _MANIFEST, json.dumps(_manifest(folder, hashed)).encode())
            except BaseException:
                files.remove_tree(folder)
                raise
        return Entry(folder, is_new=True)


def _plain(root: Path) -> Path:
    """A path to the cache that build scripts can leave unquoted: a link, if need be.

    ROCR's CMake files and pkg-config split paths at spaces.
    """
    if re.fullmatch(r"[\w/.+-]{1,120}", str(root), re.ASCII):
        return root
    links = Path(f"/tmp/wheelbuilder-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    if (status := links.lstat()).st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise BadInput(
            f"{links} is not this user's private folder",
            "Remove it, or set WHEELBUILDER_CACHE to a path without spaces.",
        )
    link = links / key(str(root))
    with suppress(FileExistsError):
        link.symlink_to(files.make_folder(root))
    return link


def _manifest(folder: Path, hashed: bool) -> dict[str, tuple[int, str]]:
    # Python rewrites its bytecode as it likes.
    paths = (path for path in folder.rglob("*") if path.suffix != ".pyc" and path.is_file())
    return {
        str(path.relative_to(folder)): (path.stat().st_size, files.sha256(path) if hashed else "")
        for path in paths
    }


def _intact(folder: Path) -> bool:
    try:
        return all(
            os.stat(f"{folder}/{name}").st_size == size
            and (not digest or files.sha256(folder / name) == digest)
            for name, (size, digest) in json.loads((folder / _MANIFEST).read_bytes()).items()
        )
    except (OSError, ValueError, TypeError, AttributeError):
        return False
