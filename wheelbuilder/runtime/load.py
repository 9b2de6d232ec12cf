"""The load gate: does the wheel load under its policy's oldest glibc and libstdc++?"""

import json
import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Any

from wheelbuilder.base import files, process
from wheelbuilder.elf import rocm
from wheelbuilder.reports.report import Report
from wheelbuilder.runtime import rules
from wheelbuilder.toolchain import recipes
from wheelbuilder.toolchain.install import Environment, Toolchain
from wheelbuilder.wheel.archive import Wheel
from wheelbuilder.wheel.scan import Scan

# Success; and "out of resources", the answer with no GPU driver.
_HSA_ANSWERS = (0, 0x1008)


def check(wheel: Wheel, scan: Scan, toolchain: Toolchain, policy: str) -> Report:
    """Load each extension module and ROCm runtime in a process of its own."""
    blank = Report("load", str(wheel.name), scan.sha256)
    if policy != recipes.SYSROOT_POLICY:
        why = f"not run: the toolchain has the oldest system of {recipes.SYSROOT_POLICY} only"
        return replace(blank, findings=(rules.LOAD_NOT_RUN.found(policy, why),))
    system = toolchain.install(recipes.OLDEST_SYSTEM)
    python = toolchain.install(recipes.python(wheel.name.pythons[0]))
    roots = [n for n, info in scan.binaries.items() if info.extension or rocm.runtime_of(n, info)]
    with toolchain.cache.scratch() as scratch:
        for name in scan.binaries:
            files.make_folder((scratch / name).parent)
            wheel.extract(wheel.files[name], scratch / name)
        answers = {name: _probe(scratch / name, system, python) for name in roots}
    failures = [rules.LOAD_FAILED.found(n, a["error"]) for n, a in answers.items() if "error" in a]
    facts: dict[str, Any] = {
        "loaded": [posixpath.basename(n) for n, a in answers.items() if "error" not in a]
    }
    for answer in answers.values():
        facts |= {"system": f"{answer['glibc']} and libstdc++ 7.5"} if "glibc" in answer else {}
        facts |= {"hsa_init": hex(answer["hsa_init"])} if answer.get("hsa_init") is not None else {}
    return replace(blank, findings=tuple(failures), facts=facts)


def _probe(library: Path, system: Environment, python: Environment) -> dict[str, Any]:
    glibc, others = system.sysroot / "lib64", system.prefix / "lib"
    loader: process.Argv = [
        glibc / "ld-linux-x86-64.so.2",
        "--inhibit-cache",
        "--library-path",
        f"{glibc}:{others}",
    ]
    script: process.Argv = [python.tool("python"), "-I", "-S", Path(__file__).with_name("probe.py")]
    preload = f"{others}/libgcc_s.so.1:{others}/libstdc++.so.6"
    result = process.run([*loader, *script, preload, library], env={"LC_ALL": "C"}, timeout=120)
    if not result.ok:
        return {"error": f"it does not load: {result.reason}"}
    answer: dict[str, Any] = json.loads(result.text.splitlines()[-1])
    cache = python.prefix.resolve().parent.parent
    if strays := [path for path in answer["mapped"] if not Path(path).is_relative_to(cache)]:
        return {"error": f"it loads only with this machine's {', '.join(strays)}"}
    if answer["hsa_init"] not in (None, *_HSA_ANSWERS):
        return {"error": f"hsa_init answered {answer['hsa_init']:#x}"}
    return answer
