"""`probe.py QUESTION [ARGUMENT]`: answer a question about this interpreter, as a line of JSON.

Run as a script, one process for each question, as an import may crash it.
"""

import ctypes
import importlib
import json
import os
import platform
import runpy
import sys


def _mapped() -> "list[str]":
    with open("/proc/self/maps", errors="replace") as maps:
        return sorted(
            {line[line.index("/") : -1] for line in maps if ".so" in line and "/" in line}
        )


def python() -> object:
    """Where it finds packages, and the libstdc++ that an extension would get."""
    try:
        ctypes.CDLL("libstdc++.so.6")
    except OSError as error:
        print(error, file=sys.stderr)
    versions = {"version": platform.python_version(), "libc": " ".join(platform.libc_ver())}
    return {**versions, "path": sys.path, "mapped": _mapped()}


def c_compiler(check: str) -> object:
    """What this interpreter lacks to compile Triton's launcher, as the script `check` finds."""
    return runpy.run_path(check)["describe"]()


def torch() -> object:
    """Whether torch imports."""
    importlib.import_module("torch")
    return {}


def triton() -> object:
    """The back ends that would be active, and all that is mapped by then."""
    importlib.import_module("triton")
    backends = importlib.import_module("triton.backends").backends
    active = []
    for name, backend in backends.items():
        try:
            if backend.driver.is_active():
                active.append(name)
        except Exception as error:  # some need torch in order to answer
            print(error, file=sys.stderr)
    return {"backends": sorted(backends), "active": sorted(active), "mapped": _mapped()}


if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
    os._exit(0)
