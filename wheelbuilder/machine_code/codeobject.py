"""Read what the compiler made: the hsaco's own account of itself, and its instructions."""

import io
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgpack
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

_METADATA_NOTE = 32
_METRICS = {
    "vgprs": ".vgpr_count",
    "agprs": ".agpr_count",
    "sgprs": ".sgpr_count",
    "spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "scratch": ".private_segment_fixed_size",
    "wave": ".wavefront_size",
}
_DEBUG_LINE = re.compile(r"^(\s+\.(loc|file|cfi_\w+)\b.*|\.Ltmp\d+:.*)\n", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s+((?:[vs]|ds)_\w+[^;\n]*)", re.MULTILINE)


@dataclass(frozen=True)
class CodeObject:
    """`instructions` are whole lines, operands included."""

    target: str
    metrics: dict[str, float]
    instructions: tuple[str, ...]
    listing: str
    """The assembly without its debugging information, which holds this run's paths."""

    def count(self, prefixes: tuple[str, ...]) -> dict[str, int]:
        """How often each instruction with one of these prefixes occurs, whatever its encoding."""
        lines = (line for line in self.instructions if line.startswith(prefixes))
        names = (re.sub(r"_(e32|e64|sdwa|dpp)$", "", line.split()[0]) for line in lines)
        return dict(sorted(Counter(names).items()))

    def has(self, pattern: str) -> bool:
        """Whether some instruction matches."""
        return any(map(re.compile(pattern).match, self.instructions))


def read(hsaco: bytes, assembly: str) -> CodeObject:
    """Raises ValueError unless it is an AMDGPU code object."""
    try:
        note = _metadata(ELFFile(io.BytesIO(hsaco)))
        kernel = note["amdhsa.kernels"][0]
        # amdgcn-amd-amdhsa--gfx942 until 3.8, then amdgpu9.42-amd-amdhsa-unknown-gfx942.
        target = note["amdhsa.target"].partition(":")[0].rpartition("-")[2]
    except (ELFError, LookupError) as error:
        raise ValueError(f"it is not an AMDGPU code object ({error})") from error
    metrics = {name: kernel.get(key, 0) for name, key in _METRICS.items()}
    if occupancy := re.search(r"^; Occupancy: (\d+)", assembly, re.MULTILINE):
        metrics["occupancy"] = int(occupancy[1])
    return CodeObject(target, metrics, tuple(_INSTRUCTION.findall(assembly)), _listing(assembly))


def _listing(assembly: str) -> str:
    code = re.split(r"^\s+\.section\s+\.debug", assembly, maxsplit=1, flags=re.MULTILINE)[0]
    return _DEBUG_LINE.sub("", code)


def _metadata(elf: ELFFile) -> dict[str, Any]:
    if elf["e_machine"] != "EM_AMDGPU":
        raise ValueError(f"it is for {elf['e_machine']}, not AMDGPU")
    for section in elf.iter_sections("SHT_NOTE"):
        for note in section.iter_notes():  # type: ignore[attr-defined]
            if (note["n_name"], note["n_type"]) == ("AMDGPU", _METADATA_NOTE):
                return dict(msgpack.unpackb(note["n_descdata"]))
    raise ValueError("it has no AMDGPU metadata")
