"""The program: `wheelbuilder`, or `python -m wheelbuilder`. It owns its process; `cli` may not."""

import gc
import sys
from typing import NoReturn

# Imports and a large index make nearly this many objects, and no garbage. Python's default is 700.
_OBJECTS_BETWEEN_COLLECTIONS = 300_000


def run() -> NoReturn:
    """Run the command line, and exit. Sparing the collector saves a quarter of a small audit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    import signal  # only now is the user's folder off the import path

    # Python can drop an interrupt during an import. Until `cli` takes the signal over there is
    # nothing to clean up, so the kernel may end the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from wheelbuilder.cli import main

    code = main()
    gc.freeze()  # or Python would search every object for garbage as it exits
    sys.exit(code)


if __name__ == "__main__":
    if not sys.flags.safe_path:
        # `python -m` puts the user's folder first, where a `token.py` would pass for Python's own.
        del sys.path[0]
    run()
