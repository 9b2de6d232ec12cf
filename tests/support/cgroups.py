"""A real memory limit for one child process."""

import contextlib
import os
import time
from pathlib import Path

import pytest


@contextlib.contextmanager
def memory_limit(limit):
    """Yields a preexec_fn that moves a child into a new cgroup below this process's own."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path for _, controllers, path in rows}
    if "memory" in own:
        parent, settings = f"/sys/fs/cgroup/memory{own['memory']}", {"memory.limit_in_bytes": limit}
        no_swap = {"memory.swappiness": 0}
    else:
        parent, settings = f"/sys/fs/cgroup{own.get('', '')}", {"memory.max": limit}
        no_swap = {"memory.swap.max": 0}
    group = Path(parent, f"wheelbuilder-test-{os.getpid()}")
    try:
        try:
            group.mkdir()
            for name, value in {**settings, **no_swap}.items():
                (group / name).write_text(str(value))
        except OSError as error:
            pytest.skip(f"this user cannot make a memory cgroup: {error}")
        yield lambda: (group / "cgroup.procs").write_text("0")
    finally:
        for _ in range(50):  # killed processes take a moment to leave
            with contextlib.suppress(OSError):
                group.rmdir()
            if not group.exists():
                break
            time.sleep(0.1)
