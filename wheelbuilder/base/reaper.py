"""Kill a session's processes once stdin closes: `reaper.py SESSION [CLEANUP COMMAND...]`.

Run as a script beside a long command. The pipe closes however wheelbuilder ends, SIGKILL
included, so no compiler or container outlives it. It goes by session, not process group,
because Ninja gives every compiler a group of its own.
"""

import contextlib
import os
import signal
import sys
import time


def _living_members(session: int) -> list[int]:
    members = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            if int(fields[3]) == session and fields[0] != b"Z":
                members.append(int(pid))
    return members


def kill_session(session: int) -> None:
    """Kill every process of a session, and any that it forks meanwhile."""
    deadline = time.monotonic() + 10
    while (members := _living_members(session)) and time.monotonic() < deadline:
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_session(int(sys.argv[1]))
    if sys.argv[2:]:
        os.execvp(sys.argv[2], sys.argv[2:])
