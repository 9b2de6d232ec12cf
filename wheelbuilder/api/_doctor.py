"""`doctor`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath
from wheelbuilder.api._result import FindingsResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline import doctor as diagnosing


@dataclass(frozen=True)
class DoctorResult(FindingsResult):
    """`facts` are what a bug report needs."""

    facts: Mapping[str, object]

    def _document(self) -> dict[str, Any]:
        return self._with_findings(**self.facts)


def doctor(
    *, python: StrPath | None = None, clean_cache: bool = False, progress: Progress | None = None
) -> DoctorResult:
    """Diagnose this machine, and the Triton of a Python: by default the running one."""
    with running(progress):
        named = sys.executable if python is None else arguments.location("--python", python)
        found = diagnosing.run(named, clean_cache=clean_cache)
        return DoctorResult(tuple(found.findings), found.facts)
