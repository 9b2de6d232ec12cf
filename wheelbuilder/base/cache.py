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

from wheelbuilder.base import console, files, leases, locking, own_folder
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.manifests import Manifest

_KEY_DIGITS = 20
_NEEDS_NO_QUOTING = re.compile(r"[\w/.+-]{1,120}", re.ASCII)


def digest(*parts: object) -> str:
    """The sha256 of a combination of values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def key(*parts: object) -> str:
    """A short, stable name for a combination of values.

    A mapping's order does not count. What JSON cannot hold goes by its `repr`, which must be the
    same in every process: sort a set first.
    """
    return digest(*parts)[:_KEY_DIGITS]


@dataclass(frozen=True)
class Cache:
    """A cache that any number of wheelbuilder processes can share.

    `root` is the user's, and may hold anything. All that is written goes through `folder`, into
    the one folder there that wheelbuilder made itself.
    """

    root: Path

    @classmethod
    def default(cls) -> "Cache":
        """`$WHEELBUILDER_CACHE`, or `wheelbuilder` in the user's cache folder."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        chosen = os.environ.get("WHEELBUILDER_CACHE") or home / "wheelbuilder"
        root = files.expand_home(chosen, "Set WHEELBUILDER_CACHE to a full path, or set HOME.")
        return cls(_unquoted_path(root.resolve()))

    def folder(self, *parts: str) -> Path:
        """A folder of wheelbuilder's own, created if need be. Anything in it may be deleted."""
        if parts:
            leases.hold(self._made(leases.FOLDER), parts[0])
        return self._made(*parts)

    def _made(self, *parts: str) -> Path:
        """As `folder`, but holding nothing back from `cache prune`."""
        try:
            folder = own_folder.claim(self.root)
            for part in parts:
                folder /= part
                if folder.is_symlink():
                    break
                files.make_folder(folder)
        except BadInput as error:
            raise BadInput(error.cause, "Set WHEELBUILDER_CACHE to a writable folder.") from error
        if folder.is_symlink():
            raise BadInput(
                f"{folder} is a link, and what lies behind it is not the cache's",
                "Remove the link. To keep the cache elsewhere, set WHEELBUILDER_CACHE.",
            )
        return folder

    def held(self) -> set[str]:
        """The names of the locks and folders that running commands rely on."""
        return leases.held(self._made(leases.FOLDER))

    @contextmanager
    def lock(self, name: str, *, is_use: bool = True) -> Iterator[None]:
        """Hold a lock that the kernel releases if this process dies.

        Its holder may compile for an hour, so a wait for it fails only if the holder is frozen.
        What it guards is not pruned until this command ends, and with `is_use` counts as just used.
        """
        holder = f"another wheelbuilder that is working on {name}"
        with locking.held(self._lock_file(name), self.folder("locks") / f"{name}.alive", holder):
            leases.hold(self._made(leases.FOLDER), name)
            if is_use:
                with suppress(OSError):  # on a full disk, it is only pruned sooner
                    files.touch(self.use_mark(name))
            yield

    @contextmanager
    def lock_if_free(self, name: str) -> Iterator[bool]:
        """Hold a lock only if nobody else does, and say whether it was had. This is no use."""
        import filelock

        lock = filelock.FileLock(self._lock_file(name))
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _lock_file(self, name: str) -> Path:
        return self.folder("locks") / f"{name}.lock"

    def use_mark(self, name: str) -> Path:
        """The file whose time says when what a lock guards was last used."""
        return self._made("used") / name

    def forget(self, name: str) -> None:
        """Drop the notes on what a lock guarded, once that is gone."""
        self.use_mark(name).unlink(missing_ok=True)
        self._stamps(name).unlink(missing_ok=True)

    def _stamps(self, name: str) -> Path:
        return self._made("stamps") / f"{name}.json"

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
        """Whether an entry is there and intact.

        Unless its lock is held, it may be pruned right after.
        """
        return self._manifest(kind, name).holds()

    def _manifest(self, kind: str, name: str) -> Manifest:
        return Manifest(self._made(kind) / name, self._stamps(f"{kind}-{name}"))

    def entry(
        self, kind: str, name: str, fill: Callable[[Path], None], *, hashed: bool = True
    ) -> Path:
        """The folder `kind/name`, which `fill` fills unless it is there and intact.

        It is filled in place, as some results embed their own path, and counts as present only
        once its manifest is written. `hashed=False`, for very large trees, checks only the
        content of files that were touched since.
        """
        folder = self.folder(kind) / name
        manifest = self._manifest(kind, name)
        with self.lock(f"{kind}-{name}"):
            if manifest.holds():
                return folder
            if manifest.exists():
                console.warn(f"the cached {kind} in {folder} is damaged; making it again")
            files.remove_tree(folder)
            folder.mkdir()
            try:
                fill(folder)
                manifest.write(hashed=hashed)
            except BaseException:
                files.remove_tree(folder)
                raise
        return folder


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
