"""Kill a session's processes once stdin closes: `reaper.py SESSION [CLEANUP COMMAND...]`.

Run as a script beside each command. The pipe closes however wheelbuilder ends, SIGKILL
included, so no compiler or container outlives it. It goes by session, not process group,
because Ninja gives every compiler a group of its own.
"""

import contextlib
import os
import signal
import sys
import time

# A process that is stuck in the kernel never dies, and must not be waited for for ever.
_PATIENCE_SECONDS = 10


def living_members(session: int) -> list[int]:
    """The ids of a session's processes."""
    members = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            # The fields follow the program's name, which may itself hold spaces and brackets.
            fields = stat.read().rpartition(b")")[2].split()
            is_zombie = fields[0] == b"Z"
            its_session = int(fields[3])
            if its_session == session and not is_zombie:
                members.append(int(pid))
    return members


def kill_session(session: int) -> None:
    """Kill every process of a session, and any that it forks meanwhile."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        members = living_members(session)
        if not members:
            return
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_session(int(sys.argv[1]))
    cleanup = sys.argv[2:]
    if cleanup:
        os.execvp(cleanup[0], cleanup)
