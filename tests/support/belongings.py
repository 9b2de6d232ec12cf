"""Tell whether a user's files are still as they were."""

import os
import stat
from pathlib import Path


def snapshot(folder):
    """Each path below a folder, with its mode and its bytes and time, or where it leads."""
    found = {}
    for parent, folders, names in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *names)):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode):
                found[path] = (status.st_mode, status.st_mtime_ns, path.read_bytes())
            else:
                found[path] = (status.st_mode, path.is_symlink() and os.readlink(path))
    return found
