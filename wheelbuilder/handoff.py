"""What the Triton and runtime stages hand to the assembler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wheelbuilder.elf.closure import Library
from wheelbuilder.records.build_record import Input
from wheelbuilder.records.components import Component
from wheelbuilder.reports.findings import Finding


@dataclass(frozen=True)
class TritonWheel:
    """Upstream's wheel, or one just compiled. `builder` describes the engine, if one ran."""

    path: Path
    inputs: tuple[Input, ...]
    builder: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Runtime:
    """The ROCm files to bundle, still unpatched; by default none.

    `inputs` lists every pinned origin of the source; `unused_inputs`, those that were not read.
    """

    libraries: tuple[Library, ...] = ()
    lld: Path | None = None
    components: tuple[Component, ...] = ()
    inputs: tuple[Input, ...] = ()
    findings: tuple[Finding, ...] = ()
    builder: Mapping[str, str] = field(default_factory=dict)
    unused_inputs: tuple[Input, ...] = ()
