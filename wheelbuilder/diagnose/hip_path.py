"""TRITON_LIBHIP_PATH, judged as the installed Triton's AMD `driver.py` judges it."""

import os
from pathlib import Path

VARIABLE = "TRITON_LIBHIP_PATH"
BARE_NAME = "libamdhip64.so"

_READ_FROM = (3, 0)
_VERSIONED_NAMES_FROM = (3, 9)


def setting(series: tuple[int, int] | None) -> str:
    """The variable's value; empty if it is not set, or this Triton does not read it."""
    if series and series < _READ_FROM:
        return ""
    return os.environ.get(VARIABLE, "")


def problem(value: str, series: tuple[int, int] | None) -> str | None:
    """Why a launch would fail with this value. Triton then raises, and looks nowhere else."""
    if not os.path.exists(value):
        return "does not exist"
    if not os.path.isfile(value):
        return "is not a file"
    if not (os.access(value, os.R_OK) and os.path.getsize(value)):
        return "is empty or may not be read"
    if series is None:
        return None
    triton = f"Triton {series[0]}.{series[1]}"
    if series < _VERSIONED_NAMES_FROM:
        if not value.endswith(BARE_NAME):
            return f"does not end in {BARE_NAME}, as {triton} requires"
    elif not Path(value).name.startswith(BARE_NAME):
        return f"has a file name that does not start with {BARE_NAME}, as {triton} requires"
    return None
