"""A lock between processes, whose waiters can tell a busy holder from a frozen one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wheelbuilder.base import console, files, threads, waiting
from wheelbuilder.base.errors import BadInput

# A lock that is held for less than this is not worth a message.
_SILENT_WAIT_SECONDS = 0.5
_HEARTBEAT_SECONDS = 0.25


@contextmanager
def held(path: Path, heartbeat: Path, holder: str) -> Iterator[None]:
    """Hold the lock at `path`. Raises Stalled if `holder` has it and stops touching `heartbeat`."""
    import filelock  # slow to import, and many commands take no lock

    threads.checkpoint()  # work that was called off must not begin to change what is shared
    if path.is_symlink():  # some releases of filelock would empty the file behind it
        raise BadInput(f"the lock {path} is a link", "Remove it.")
    lock = filelock.FileLock(path)

    def acquired_within(seconds: float) -> bool:
        try:
            lock.acquire(timeout=seconds)
        except filelock.Timeout:
            return False
        return True

    if not acquired_within(_SILENT_WAIT_SECONDS):
        console.say(f"    waiting for {holder}")
        wait = waiting.Wait(holder, lambda: _last_beat(heartbeat), "Resume or end that process.")
        while not acquired_within(threads.POLL_SECONDS):
            wait.check()
    try:
        with _beating(heartbeat):
            yield
    finally:
        lock.release()


@contextmanager
def _beating(heartbeat: Path) -> Iterator[None]:
    """Keep touching a file, to show those who wait that this process still runs."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                files.touch(heartbeat)

    threads.detached(beat, done)
    try:
        yield
    finally:
        done.set()


def _last_beat(heartbeat: Path) -> int | None:
    try:
        return heartbeat.lstat().st_mtime_ns
    except OSError:
        return None
