"""Keep what a wheel made of the catalogue, so that `diff` compiles it once.

Workloads are always run, as anything may sway them. `worker/stored_stages.py` keeps their kernels.
"""

import gzip
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import cache, files, variables
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.code_key import code_key
from wheelbuilder.reports.cells import Cell
from wheelbuilder.smoke.observed import Observed
from wheelbuilder.smoke.plan import Plan

_UNREADABLE = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class CellCache:
    """One wheel's results for a plan's kernels and targets."""

    store: Cache
    sha256: str
    plan: Plan

    @property
    def stages(self) -> Path:
        """The folder for what this wheel makes of workloads' kernels."""
        return self.store.folder("cells", self._key())

    def get(self) -> Observed | None:
        """What was kept, if anything was."""
        try:
            kept = json.loads(gzip.decompress(self._path.read_bytes()))
            cells = tuple(map(Cell.from_json, kept["cells"]))
            return Observed(cells, facts=kept["facts"], listings=kept["listings"])
        except _UNREADABLE:
            return None  # absent or damaged, and so made again

    def put(self, found: Observed) -> None:
        """Keep a result, unless another run might give a different one."""
        if found.findings or found.timed_out:
            return
        kept = {
            "cells": [cell.to_json() for cell in found.cells],
            "facts": found.facts,
            "listings": found.listings,
        }
        files.write(self._path, gzip.compress(json.dumps(kept).encode(), compresslevel=1))

    @property
    def _path(self) -> Path:
        name = self._key(self.plan.kernels, self.plan.targets)
        return self.store.folder("cells") / f"{name}.json.gz"

    def _key(self, *more: object) -> str:
        settings = variables.for_compilers()
        return cache.key(self.sha256, settings, code_key("wheelbuilder.smoke"), *more)
