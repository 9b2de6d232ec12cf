"""This machine's GPUs: whether they are there, may be opened, and are left visible."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wheelbuilder import gpus
from wheelbuilder.diagnose import rules
from wheelbuilder.gpus import Gpu
from wheelbuilder.reports.findings import Finding

_IDS = ("usr/share/libdrm/amdgpu.ids", "opt/amdgpu/share/libdrm/amdgpu.ids")
_ROCR, *_HIP_LEVEL = gpus.VISIBILITY


def on_wsl() -> bool:
    """Whether this is WSL, where the GPU is reached through Windows and not /dev/kfd."""
    release = (path.read_text() for path in gpus.ROOT.glob("proc/sys/kernel/osrelease"))
    return (gpus.ROOT / "dev/dxg").exists() or "microsoft" in "".join(release).lower()


def facts(found: Sequence[Gpu]) -> dict[str, object]:
    """The GPUs, and the settings that affect them."""
    names = (*gpus.VISIBILITY, "HSA_OVERRIDE_GFX_VERSION", "TRITON_LIBHIP_PATH", "LD_LIBRARY_PATH")
    return {
        "gpus": [gpu.target for gpu in found],
        "wsl": on_wsl(),
        "variables": [f"{name}={os.environ[name]}" for name in names if name in os.environ],
    }


def findings(found: Sequence[Gpu], bundled_hsa: Path | None) -> Iterator[Finding]:
    """What keeps a process from its GPUs."""
    yield from _visibility(os.environ, len(found))
    if on_wsl():
        if bundled_hsa:
            yield rules.WSL.found(str(bundled_hsa), "talks to /dev/kfd, which WSL does not have")
    elif not found:
        yield rules.NO_GPU.found("/dev/kfd", "no AMD GPU was found")
    else:
        for node in (gpus.ROOT / "dev/kfd", *(gpu.render_node for gpu in found)):
            if not os.access(node, os.R_OK | os.W_OK):
                yield rules.ACCESS.found(
                    str(node), "may not be opened" if node.exists() else "is missing"
                )
        if not any((gpus.ROOT / path).exists() for path in _IDS):
            yield rules.IDS.found(f"/{_IDS[0]}", "is missing, so libdrm prints a complaint")


def _listed(value: str) -> list[str]:
    return [part.strip() for part in value.split(",") if part.strip()]


def _visibility(environ: Mapping[str, str], count: int) -> Iterator[Finding]:
    """ROCR's variable filters the GPUs first; the others then count within what it leaves."""
    lists = {name: _listed(environ[name]) for name in gpus.VISIBILITY if name in environ}
    hip_level = {name: lists[name] for name in _HIP_LEVEL if name in lists}
    if len({tuple(ids) for ids in hip_level.values()}) > 1:
        yield rules.VISIBILITY.found(", ".join(hip_level), "name different GPUs")
    for name, ids in lists.items():
        available = len(lists[_ROCR]) if name != _ROCR and _ROCR in lists else count
        # An entry may also be a UUID, which is not checked.
        beyond = [index for index in ids if index.isdecimal() and int(index) >= available]
        if beyond and available:
            yield rules.VISIBILITY.found(
                name, f"names GPU {beyond[0]}, but only {available} can be seen"
            )
        elif count and ids in ([], ["-1"]):
            yield rules.VISIBILITY.found(name, "hides every GPU")
