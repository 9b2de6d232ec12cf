"""Tell a fault of this machine from a fault of what is being checked.

A full disk or a memory limit makes any tool fail. Such a failure says nothing about a wheel, so
it must end as "could not run", and never be stored as a verdict.
"""

import re
import signal
import tempfile
from pathlib import Path

from wheelbuilder.base.errors import CouldNotRun

KILLS = (signal.SIGKILL, signal.SIGTERM)
"""How memory limits are enforced: the kernel sends the first, and earlyoom or Slurm the second."""

_MORE_DISK = "Free some disk, or move the cache with WHEELBUILDER_CACHE, and run it again."
_MORE_MEMORY = "Free some memory, or raise the limit (cgroup, `ulimit -v`), and run it again."
_RAISE_LIMIT = "Raise the limit (`ulimit -a` lists them), and run it again."

# Each kind of fault: what it is called, how tools word it, and what to do.
_KINDS = (
    (
        "the disk is full",
        re.compile(r"No space left on device|Disk quota exceeded|File too large|File size limit"),
        _MORE_DISK,
    ),
    (
        "memory ran out",
        re.compile(
            r"\bMemoryError\b|std::bad_alloc|(?i:out of memory)"
            # A static TLS block that is too small is the fault of the library that needs it.
            r"|(?i:cannot allocate memory)(?! in static TLS)"
            r"|virtual memory exhausted|failed to map segment from shared object"
            r"|Unable to allocate [\d.]+ .iB|Memory allocation still failed"
            r"|Killed signal terminated program"
        ),
        _MORE_MEMORY,
    ),
    (
        "a limit on processes or open files was reached",
        re.compile(
            r"Resource temporarily unavailable|can't start new thread|pthread_create failed"
            r"|Too many open files"
        ),
        _RAISE_LIMIT,
    ),
)
_TRIAL_BYTES = 1 << 20


def named_in(output: str) -> CouldNotRun | None:
    """The fault of the machine that a failed tool's output names, if it names one."""
    for line in output.splitlines():
        for what, wording, remedy in _KINDS:
            if wording.search(line):
                return CouldNotRun(f"{what}: {line.strip()[:300]}", remedy)
    return None


def killed(what: str) -> CouldNotRun:
    """The error for one of KILLS that wheelbuilder did not send."""
    return CouldNotRun(f"{what} was killed, probably because memory ran out", _MORE_MEMORY)


def require_room(folder: Path) -> None:
    """Raise CouldNotRun if the folder's disk is full. A tool that met that may not have said so."""
    try:
        # A trial write also meets quotas, which the count of free blocks does not show.
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        raise CouldNotRun(f"cannot write in {folder}: {error.strerror}", _MORE_DISK) from error
