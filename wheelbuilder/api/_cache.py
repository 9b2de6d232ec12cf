"""`cache info` and `prune`."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wheelbuilder.api._result import CommandResult, command
from wheelbuilder.base import cache_items
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.cache_items import CacheItem
from wheelbuilder.base.errors import BadInput
from wheelbuilder.options import Options, option, switch

_BYTES = {
    "B": 1,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("kMGT", start=1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", start=1)},
}


_SECONDS = {"s": 1, "h": 3600, "d": 86_400, "w": 604_800}  # `m` could be minutes or months


class CachePruneOptions(Options):
    max_size: str | None = option("--max-size SIZE", "what may stay, such as 5GB")
    older_than: str | None = option("--older-than AGE", "time since the last use, such as 30d")
    dry_run: bool = switch("--dry-run", "only say what would go")


class CacheInfoResult(CommandResult):
    """The cache's folder and its items, least recently used first."""

    root: Path
    items: tuple[CacheItem, ...]

    @property
    def size(self) -> int:
        """The bytes of all items."""
        return sum(item.size for item in self.items)

    def _document(self) -> dict[str, Any]:
        kinds = _by_kind(self.items)
        return {"ok": self.ok, "root": self.root, "size": self.size, "kinds": kinds}


class CachePruneResult(CommandResult):
    """What was removed, what running commands kept, and the bytes that are left."""

    removed: tuple[CacheItem, ...]
    in_use: tuple[CacheItem, ...]
    size: int
    applied: bool

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "applied": self.applied,
            "removed": [item.path for item in self.removed],
            "in_use": [item.path for item in self.in_use],
            "freed": sum(item.size for item in self.removed),
            "size": self.size,
        }


@command(Options)
def cache_info(_: Options) -> CacheInfoResult:
    """List what the cache holds."""
    store = Cache.default()
    return CacheInfoResult(store.root, tuple(cache_items.items(store)))


@command(CachePruneOptions)
def cache_prune(options: CachePruneOptions) -> CachePruneResult:
    """Remove what was used longest ago. What a running command uses stays."""
    max_size = _quantity("--max-size", options.max_size, _BYTES)
    max_age = _quantity("--older-than", options.older_than, _SECONDS)
    if max_size is None and max_age is None:
        raise BadInput("no limit was given", "Add --max-size 5GB or --older-than 30d.")
    store = Cache.default()
    items = cache_items.items(store)
    size, now = sum(item.size for item in items), time.time()
    removed, in_use = [], []
    for item in items:
        is_too_old = max_age is not None and now - item.last_used > max_age
        is_over_size = max_size is not None and size > max_size
        if not (is_too_old or is_over_size):
            break
        if options.dry_run:
            goes = item.claim not in store.held()
        else:
            goes = cache_items.remove(store, item)
        if goes:
            removed.append(item)
            size -= item.size
        else:
            in_use.append(item)
    return CachePruneResult(tuple(removed), tuple(in_use), size, applied=not options.dry_run)


def _quantity(flag: str, given: str | None, units: Mapping[str, int]) -> int | None:
    """A number with its unit. Only zero may lack one: a bare 5 would empty the cache."""
    if given is None:
        return None
    written = given.strip().lower()
    if written == "0":
        return 0
    scales = {unit.lower(): scale for unit, scale in units.items()}
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) *([a-z]+)", written)
    if not match or match[2] not in scales:
        raise BadInput(
            f"argument {flag}: {given!r} is not a number with a unit",
            f"Follow the number with one of: {', '.join(units)}.",
        )
    return round(float(match[1]) * scales[match[2]])


def _by_kind(items: Sequence[CacheItem]) -> dict[str, dict[str, Any]]:
    kinds = {}
    for kind in sorted({item.kind for item in items}):
        own = [item for item in items if item.kind == kind]
        newest = datetime.fromtimestamp(max(item.last_used for item in own), UTC)
        kinds[kind] = {
            "items": len(own),
            "size": sum(item.size for item in own),
            "last_used": newest.isoformat(timespec="seconds"),
        }
    return kinds
