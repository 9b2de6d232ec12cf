"""Keep what was observed of a wheel, so that `diff` compiles each wheel once."""

import gzip
import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelbuilder.base import cache, files
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.code_key import code_key
from wheelbuilder.reports.cells import Cell
from wheelbuilder.smoke.observed import Observed

_UNREADABLE = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class CellCache:
    """One wheel's results. A `part` is all else that decides one: the kernels, targets, torch."""

    store: Cache
    sha256: str

    def get(self, part: object) -> Observed | None:
        """What was kept, unless a Python file that it loaded has changed since."""
        try:
            kept = json.loads(gzip.decompress(self._path(part).read_bytes()))
            if kept["sources"] != _signatures(kept["sources"]):
                return None
            cells = tuple(map(Cell.from_json, kept["cells"]))
            return Observed(cells, facts=kept["facts"], listings=kept["listings"])
        except _UNREADABLE:
            return None  # absent or damaged, and so made again

    def put(self, part: object, found: Observed) -> None:
        """Keep a result, unless another run might give a different one."""
        if found.findings or found.timed_out:
            return
        # The wheel's own files lie in a scratch folder, and its hash stands for them.
        lasting = [file for file in found.sources if not file.startswith(self._scratch_folders)]
        kept = {
            "cells": [cell.to_json() for cell in found.cells],
            "facts": found.facts,
            "listings": found.listings,
            "sources": _signatures(lasting),
        }
        files.write(self._path(part), gzip.compress(json.dumps(kept).encode(), compresslevel=1))

    @property
    def _scratch_folders(self) -> tuple[str, ...]:
        scratch = self.store.root / "scratch"
        return f"{scratch}/", f"{scratch.resolve()}/"

    def _path(self, part: object) -> Path:
        name = cache.key(self.sha256, part, code_key("wheelbuilder.smoke"))
        return self.store.folder("cells") / f"{name}.json.gz"


def _signatures(paths: Iterable[str]) -> dict[str, Any]:
    """Each file's size and time. Hashing all of torch would take longer than it saves."""
    statuses = {path: os.stat(path) for path in paths if os.path.exists(path)}
    return {path: [status.st_size, status.st_mtime_ns] for path, status in statuses.items()}
