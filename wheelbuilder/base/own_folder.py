"""The one folder in a cache's root that wheelbuilder may change as it likes.

The root is wherever the user points, and may hold anything under any name. So wheelbuilder makes a
folder in it, which has a mark from the moment that it has its name, and keeps to that folder.
"""

import itertools
import os
import secrets
from pathlib import Path

from wheelbuilder.base import files

_NAME = "wb-store"  # short, as sockets are made below it, and their paths have a limit
_MARK = "CACHEDIR.TAG"
# The first line is the standard one by which backup tools know a cache. The second makes it ours.
_MARK_CONTENT = (
    b"Signature: 8a477f597d28d172789f06886806bc55\n"
    b"# wheelbuilder made this folder, and may delete anything in it.\n"
)


def find(root: Path) -> Path | None:
    """The folder that wheelbuilder made in `root`, if there is one. Nothing is written."""
    if _is_ours(root / _NAME):
        return root / _NAME
    return next(filter(_is_ours, sorted(root.glob(f"{_NAME}-*"))), None)


def claim(root: Path) -> Path:
    """As `find`, but the folder is made if need be. A name that is taken is passed over.

    Processes that race all get the same folder. Raises BadInput if `root` cannot be written to.
    """
    folder = find(root)
    numbered = (root / f"{_NAME}-{number}" for number in itertools.count(2))
    candidates = itertools.chain([root / _NAME], numbered)
    while folder is None:
        candidate = next(candidates)
        if not os.path.lexists(candidate):
            _create(candidate)
        folder = find(root)  # a rival's may have won, and serves as well
    return folder


def _is_ours(folder: Path) -> bool:
    mark = folder / _MARK
    try:
        return not folder.is_symlink() and mark.is_file() and mark.read_bytes() == _MARK_CONTENT
    except OSError:
        return False


def _create(folder: Path) -> None:
    """Make the marked folder in one rename, unless another process gets there first."""
    unnamed = folder.with_name(files.PARTIAL_GLOB.replace("*", secrets.token_hex(8)))
    files.make_folder(unnamed)
    try:
        files.write(unnamed / _MARK, _MARK_CONTENT)
        unnamed.rename(folder)
    except OSError:
        if not os.path.lexists(folder):
            raise
    finally:
        files.remove_tree(unnamed)
