"""Tell `cache prune` what running commands rely on.

A command goes on using a cache entry long after it has given back the entry's lock. So it lists
each such name in a lease: a file that it keeps locked until it ends, however it ends.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from wheelbuilder.base import files

FOLDER = "leases"
"""The name of the folder that holds a cache's leases."""


class _Lease:
    """One command's names. Its file in a cache is made at the first use of that cache."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._guard = threading.Lock()
        self._descriptors: dict[Path, int] = {}
        self._listed: set[tuple[Path, str]] = set()
        self._has_ended = False

    def add(self, folder: Path, name: str) -> None:
        with self._guard, files.writing(folder):
            if self._has_ended or (folder, name) in self._listed:
                return
            if folder not in self._descriptors:
                self._descriptors[folder] = self._create(folder)
            os.write(self._descriptors[folder], f"{name}\n".encode())
            self._listed.add((folder, name))

    def end(self) -> None:
        """A thread that outlives its command must not write to a closed descriptor."""
        with self._guard:
            self._has_ended = True

    def _create(self, folder: Path) -> int:
        # It is locked before it gets its name, or it could be taken for a dead command's.
        path = folder / f"{os.urandom(8).hex()}.lease"
        unnamed = path.with_suffix(".new")
        descriptor = os.open(unnamed, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self._cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        unnamed.rename(path)
        self._cleanup.callback(path.unlink, missing_ok=True)
        return descriptor


_current: ContextVar[_Lease | None] = ContextVar("lease", default=None)


@contextmanager
def for_command() -> Iterator[None]:
    """Keep whatever is held inside this block from being pruned until the block ends."""
    with ExitStack() as cleanup:
        lease = _Lease(cleanup)
        token = _current.set(lease)
        try:
            yield
        finally:
            lease.end()
            _current.reset(token)


def hold(folder: Path, name: str) -> None:
    """Note that the running command relies on this name, in a cache's folder of leases."""
    lease = _current.get()
    if lease:
        lease.add(folder, name)


def held(folder: Path) -> set[str]:
    """The names that running commands rely on. The leases of killed ones are removed."""
    names: set[str] = set()
    for path in filter(Path.is_file, folder.glob("*.lease")):
        with suppress(FileNotFoundError), path.open(errors="replace") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                names.update(stream.read().splitlines())
            else:
                path.unlink()
    return names
