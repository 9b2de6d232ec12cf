"""This machine's AMD GPUs, from the kernel driver's files in sysfs. It loads no ROCm library."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")
VISIBILITY = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)


@dataclass(frozen=True)
class Gpu:
    """A GPU's target name, and the render node that a process must be able to open."""

    target: str
    render_node: Path


def amd() -> list[Gpu]:
    """The GPUs in the driver's order, which the visibility variables count in."""
    nodes = (ROOT / "sys/class/kfd/kfd/topology/nodes").glob("[0-9]*")
    found = []
    for node in sorted(nodes, key=lambda path: (len(path.name), path.name)):
        properties = _properties(node)
        if version := properties.get("gfx_target_version"):  # 0 for a CPU
            target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            found.append(Gpu(target, ROOT / f"dev/dri/renderD{properties.get('drm_render_minor')}"))
    return found


def _properties(node: Path) -> dict[str, int]:
    try:
        rows = [line.split() for line in (node / "properties").read_text().splitlines()]
    except (OSError, UnicodeDecodeError):
        return {}  # a container's device cgroup hides the GPUs that are not its own
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdecimal()}
