"""Which environment variables are secrets, and which may be seen by code that is under test."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|_(KEY|PAT|AUTH)$",
    re.IGNORECASE,
)
# Such a variable says where a secret is kept, and errors must be able to name that place.
_NAMES_A_PLACE = ("_FILE", "_PATH", "_DIR")

# What a program needs in order to start, to find its libraries and compiler, and to pick its GPUs.
_ALLOWED = frozenset(
    (
        *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "XDG_CACHE_HOME"),
        *("LD_LIBRARY_PATH", "LD_PRELOAD", "CC", "CXX", "CPATH", "LIBRARY_PATH"),
        *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"),
        "GPU_DEVICE_ORDINAL",
        # Any other TRITON_ variable, such as TRITON_INTERPRET, would change what is tested.
        *("TRITON_HIP_LLD_PATH", "TRITON_LIBHIP_PATH", "TRITON_LIBCUDA_PATH"),
    )
)
_ALLOWED_PREFIXES = ("LC_", "HIP_", "HSA_", "ROCM_", "ROCR_", "CUDA_", "OMP_")
_FOR_INSTALLERS = re.compile(
    r"(PIP|UV|XDG|SSL_CERT)_.*|.*_(PROXY|CA_BUNDLE)|NETRC|PYTHON_KEYRING_BACKEND", re.IGNORECASE
)


def secrets() -> list[str]:
    """The values of the variables whose names say that they are secret."""
    return [value for name, value in os.environ.items() if _is_secret(name)]


def without_secrets() -> dict[str, str]:
    """The whole environment but for its secrets: for a probe of how a user's own set-up acts."""
    return {name: value for name, value in os.environ.items() if not _is_secret(name)}


def allowed() -> dict[str, str]:
    """The short list that a wheel's code and a workload get."""
    return _named(
        name for name in without_secrets() if name in _ALLOWED or name.startswith(_ALLOWED_PREFIXES)
    )


def for_compilers() -> dict[str, str]:
    """The allowed variables that may change what Triton compiles, for a cache key."""
    prefixes = ("TRITON_", "HIP_", "ROCM_", "LD_")
    return {name: value for name, value in allowed().items() if name.startswith(prefixes)}


def for_installer() -> dict[str, str]:
    """What pip and uv get where they start a Python that has the wheel, and so may run its code."""
    return allowed() | _named(filter(_FOR_INSTALLERS.fullmatch, os.environ))


def _named(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names}


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.upper().endswith(_NAMES_A_PLACE)
