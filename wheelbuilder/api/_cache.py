"""`cache info`, `prune` and `export`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base import cache_items, files
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.cache_items import CacheItem
from wheelbuilder.base.console import Progress
from wheelbuilder.base.errors import BadInput
from wheelbuilder.pins import values
from wheelbuilder.pipeline.cache_prune import prune

if TYPE_CHECKING:
    from wheelbuilder.pipeline.cache_export import ExportedFile

_BYTES = {
    "B": 1,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("kMGT", start=1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", start=1)},
}
_SECONDS = {"s": 1, "h": 3600, "d": 86_400, "w": 604_800}  # `m` could be minutes or months


@dataclass(frozen=True)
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
        return {"ok": self.ok, "root": str(self.root), "size": self.size, "kinds": kinds}


@dataclass(frozen=True)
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
            "removed": [str(item.path) for item in self.removed],
            "in_use": [str(item.path) for item in self.in_use],
            "freed": sum(item.size for item in self.removed),
            "size": self.size,
        }


@dataclass(frozen=True)
class CacheExportResult(CommandResult):
    """The folder, and the files that were put there or were there already."""

    folder: Path
    files: tuple["ExportedFile", ...]

    def _document(self) -> dict[str, Any]:
        return {"ok": self.ok, "folder": str(self.folder), "files": list(map(asdict, self.files))}


def cache_info(*, progress: Progress | None = None) -> CacheInfoResult:
    """List what the cache holds."""
    with running(progress):
        store = Cache.default()
        return CacheInfoResult(store.root, tuple(cache_items.items(store)))


def cache_prune(
    *,
    max_size: str | None = None,
    older_than: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> CachePruneResult:
    """Remove what was used longest ago, down to a size such as "5GB" or an age such as "30d"."""
    with running(progress):
        size = _quantity("--max-size", max_size, _BYTES)
        age = _quantity("--older-than", older_than, _SECONDS)
        if size is None and age is None:
            raise BadInput("no limit was given", "Add --max-size 5GB or --older-than 30d.")
        done = prune(Cache.default(), size, age, dry_run=dry_run)
        return CachePruneResult(done.removed, done.in_use, done.size, applied=not dry_run)


def cache_export(
    folder: StrPath, *, pins: Paths = (), pythons: Texts = (), progress: Progress | None = None
) -> CacheExportResult:
    """Fill a mirror with what these pin sets download; with none, with the cache's downloads."""
    from wheelbuilder.pipeline import cache_export as export  # it imports most of a build

    with running(progress):
        target = files.expand_home(arguments.path("DIR", folder))
        given = arguments.locations("--pins", pins)
        chosen = arguments.texts("--python", pythons, values.python)
        if chosen and not given:
            raise BadInput("--python narrows what a pin set needs", "Add --pins.")
        files.check_can_make(target)
        store = Cache.default()
        if given:
            loaded = [pin_sets.load(name) for name in pin_sets.expand(given)]
            downloads = export.needed_by(loaded, chosen, store)
        else:
            downloads = export.everything(store)
        return CacheExportResult(target, tuple(export.copy(downloads, target)))


def _quantity(flag: str, given: str | None, units: Mapping[str, int]) -> int | None:
    """A number with its unit. Only zero may lack one: a bare 5 would empty the cache."""
    if given is None:
        return None
    written = arguments.text(flag, given).strip().lower()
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
