"""Things that right code never does, held against every kernel that is compiled.

A law reads the machine code, and the IR for what the program asked. None knows a version or a
kernel's name. Each errs towards silence: a false alarm would refuse a sound wheel.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from wheelbuilder.machine_code import ir, witness
from wheelbuilder.machine_code.codeobject import CodeObject, Instruction
from wheelbuilder.machine_code.ir import Line, Operation

_WRITES_MEMORY = re.compile(r"(buffer|global|flat)_(store|atomic)|tensor_store")
_STORES_IN_IR = ("tt.store", "tt.atomic_rmw")
_TRUNCATES_BF16 = re.compile(r"v_dot2_bf16_bf16")
_READS_FP8 = re.compile(r"v_(cvt|mfma|smfmac|wmma|swmmac|dot4)_\w*(fp8|bf8)")
# An instruction says `fp8` or `bf8`. Which family that means is up to the GPU.
_FP8_FORMATS = {
    "f8E4M3FN": ("fp8", "OCP"),
    "f8E4M3FNUZ": ("fp8", "FNUZ"),
    "f8E5M2": ("bf8", "OCP"),
    "f8E5M2FNUZ": ("bf8", "FNUZ"),
}
_FP8_TYPE = re.compile(r"f8E\dM\d(?:FNUZ|FN)?\b")


@dataclass(frozen=True)
class Breach:
    """`evidence` says what the code does, and `consequence` what a user gets."""

    law: str
    line: Line | None
    evidence: str
    consequence: str


@dataclass(frozen=True)
class Kernel:
    """One compilation: the IR before and after the target's passes, and the code."""

    ttir: str
    ttgir: str
    code: CodeObject

    @cached_property
    def asked(self) -> list[Operation]:
        """What the program says, as no pass of the back end has touched it."""
        return ir.parse(self.ttir)

    @cached_property
    def lowered(self) -> list[Operation]:
        """Every operation that the back end turned into instructions."""
        return list(ir.walk(ir.parse(self.ttgir)))

    def line_of(self, instruction: Instruction) -> Line | None:
        """The program's line that an instruction is of, with its file's whole path."""
        lines = (operation.line for operation in self.lowered if operation.line)
        return next((line for line in lines if line.short == instruction.line), None)


def breaches(kernel: Kernel) -> list[Breach]:
    """Every breach, once for each law and line."""
    found = {(each.law, each.line): each for law in _LAWS for each in law(kernel)}
    return list(found.values())


def _a_store_that_happens_is_there(kernel: Kernel) -> Iterator[Breach]:
    if "ub.poison" in kernel.ttir:
        return  # a value that the program left undefined need not be stored
    writing = [each for each in kernel.code.located if _WRITES_MEMORY.match(each.text)]
    in_code = {instruction.line for instruction in writing}

    def is_missing(store: Operation) -> bool:
        if not writing:
            return True
        if store.line is None or store.line.short in in_code:
            return False
        # LLVM may merge stores, or drop one that another overwrites. Triton's passes do neither.
        kept = (op.line for op in kernel.lowered if re.search("store|atomic", op.name))
        return not any(line and line.short == store.line.short for line in kept)

    asked = list(ir.walk(kernel.asked))
    if not any(is_missing(operation) for operation in asked if operation.name in _STORES_IN_IR):
        return  # the usual case, which spares running the kernel
    loads = [(op.operands[0], *op.results) for op in asked if op.name == "tt.load"]
    for store in filter(is_missing, witness.stores(kernel.asked)):
        writes_back = tuple(store.operands[:2]) in loads  # which changes nothing
        if not writes_back:
            evidence = "the code has no instruction for a store that must happen"
            yield Breach("lost-store", store.line, evidence, "that output is never written")


def _fp8_is_read_in_its_own_format(kernel: Kernel) -> Iterator[Breach]:
    own_family = "FNUZ" if kernel.code.target.startswith("gfx94") else "OCP"
    instructions = [each for each in kernel.code.located if _READS_FP8.match(each.text)]
    for instruction in instructions:
        # A kernel may hold both families, so an instruction is held to those of its own line.
        on_its_line = [op for op in kernel.lowered if op.line and op.line.short == instruction.line]
        for width in set(re.findall("fp8|bf8", instruction.name)):
            formats = _fp8_formats(on_its_line, width) or _fp8_formats(kernel.lowered, width)
            if formats and all(_FP8_FORMATS[name][1] != own_family for name in formats):
                yield Breach(
                    "fp8-format",
                    kernel.line_of(instruction),
                    f"{instruction.name} means {own_family} fp8 on this GPU, and is used for "
                    f"{min(formats)}",
                    "the values are off by a factor of 2",
                )


def _fp8_formats(operations: list[Operation], width: str) -> set[str]:
    names = {name for operation in operations for name in _FP8_TYPE.findall(operation.text)}
    return {name for name in names & _FP8_FORMATS.keys() if _FP8_FORMATS[name][0] == width}


def _bf16_is_rounded(kernel: Kernel) -> Iterator[Breach]:
    for instruction in kernel.code.located:
        if _TRUNCATES_BF16.match(instruction.text) and not _may_truncate(kernel, instruction):
            evidence = f"{instruction.name} truncates its bf16 result"
            consequence = "about half of the products differ from torch's, all towards zero"
            yield Breach("bf16-truncation", kernel.line_of(instruction), evidence, consequence)


def _may_truncate(kernel: Kernel, instruction: Instruction) -> bool:
    if instruction.name in kernel.ttir:
        return True  # the program spells it out in its own assembly
    if "tt.dot_scaled" not in kernel.ttir:
        return False
    # A scaled dot multiplies by powers of two, which leaves nothing to round.
    products = (op for op in ir.walk(kernel.asked) if op.name == "arith.mulf" and "bf16" in op.text)
    return not any(op.line and op.line.short == instruction.line for op in products)


_LAWS = (_a_store_that_happens_is_there, _fp8_is_read_in_its_own_format, _bf16_is_rounded)
