"""Checks that make a build fail in its first minute, not its fourth hour."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import machine, text
from wheelbuilder.base.errors import CouldNotRun
from wheelbuilder.elf.policy import version_order
from wheelbuilder.sandbox.choose import Sandbox
from wheelbuilder.sandbox.job import Job


def resources(folder: Path, disk: int, memory: int) -> None:
    """Raise CouldNotRun, naming each shortage, unless this much disk and memory are free."""
    free = {f"disk in {folder}": (shutil.disk_usage(folder).free, disk)}
    free["memory"] = (machine.memory(), memory)
    short = [
        f"{text.size(need)} of {what} is needed, and {text.size(have)} is free"
        for what, (have, need) in free.items()
        if have < need
    ]
    if short:
        raise CouldNotRun("; ".join(short), "Free some, or move the cache with WHEELBUILDER_CACHE.")


def tools(sandbox: Sandbox, job: Job, oldest: Mapping[Path, str]) -> None:
    """Raise CouldNotRun unless each tool runs in the job's sandbox and is new enough."""
    script = 'for tool; do "$tool" --version 2>&1 | sed -n 1p; done'
    result = sandbox.capture(replace(job, argv=["/bin/sh", "-c", script, "sh", *oldest]))
    lines = [*result.text.splitlines(), *["it printed nothing"] * len(oldest)]
    problems = [
        f"{tool.name} must run and be {version} or later, but says: {line}"
        for (tool, version), line in zip(oldest.items(), lines, strict=False)
        if _version_in(line) < version_order(version)
    ]
    if problems:
        raise CouldNotRun(
            "\n  ".join(["the toolchain is unfit", *problems]),
            "Use a builder with glibc 2.28 or later, or run `wheelbuilder pins lock --upgrade`.",
        )


def _version_in(line: str) -> tuple[int, ...]:
    match = re.search(r"(?:^| )(\d+\.\d+[\d.]*)(?:$| )", line)
    return version_order(match[1]) if match else ()
