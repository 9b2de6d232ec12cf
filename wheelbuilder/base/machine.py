"""The CPUs and memory that this process may really use: affinity and cgroup v1 and v2."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc")


def cpus(proc: Path = PROC) -> int:
    """How many CPUs the affinity mask and the cgroups' quotas allow."""
    limits = [len(os.sched_getaffinity(0))]
    for group in _groups("cpu", proc):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def memory(proc: Path = PROC) -> int:
    """Bytes that can be used now without swapping or being killed."""
    free = [_field(proc / "meminfo", "MemAvailable") * 1024]
    for group in _groups("memory", proc):
        limit = _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
        if limit:
            # Page cache counts as use but is given back on demand, so leave it out.
            pinned = ("anon", "shmem", "total_rss", "total_shmem")
            free.append(limit[0] - sum(_field(group / "memory.stat", key) for key in pinned))
    return max(0, min(free))


def workers(bytes_each: int) -> int:
    """How many jobs of this size fit at once: at least one, never more than the CPUs."""
    return max(1, min(cpus(), memory() // bytes_each))


def _groups(controller: str, proc: Path) -> Iterator[Path]:
    """This process's cgroup folders for a controller, with their ancestors: any may limit it."""
    paths = {}
    for line in _read(proc / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    for line in _read(proc / "self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        root, point = mount.split()[3:5]
        kind, options = filesystem.split()[0], filesystem.split()[-1].split(",")
        key = "" if kind == "cgroup2" else controller
        if key in paths and (kind == "cgroup2" or (kind == "cgroup" and controller in options)):
            own = Path(paths[key])
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (point / part for part in (inside, *inside.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    """The integers in a file; none if it is absent or says `max`."""
    words = _read(path).split()
    return [] if "max" in words else [int(word) for word in words]


def _field(path: Path, name: str) -> int:
    match = re.search(rf"^{name}:?\s+(\d+)", _read(path), re.MULTILINE)
    return int(match[1]) if match else 0
