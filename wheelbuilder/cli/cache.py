"""Show the cache, shrink it, or export its downloads as a mirror.

examples:
  wheelbuilder cache info
  wheelbuilder cache prune --max-size 5GB
  wheelbuilder cache prune --older-than 30d --dry-run
  wheelbuilder cache export mirror --pins torch-2.9 --python 3.12
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.cli.common import lines


def _info(result: api.CacheInfoResult) -> str:
    rows = [["kind", "items", "size", "last used"]]
    for kind, about in result.to_json()["kinds"].items():
        day = about["last_used"].partition("T")[0]
        rows.append([kind, str(about["items"]), text.size(about["size"]), day])
    total = f"{text.size(result.size)} in {result.root}"
    return lines(text.table(rows) if result.items else "", total)


def _prune(result: api.CachePruneResult) -> str:
    verb = "removed" if result.applied else "would remove"
    freed = text.size(sum(item.size for item in result.removed))
    count = text.plural(len(result.removed), "item")
    parts = [f"{verb} {count} ({freed}), leaving {text.size(result.size)}"]
    if result.in_use:
        parts.append(f"kept {text.plural(len(result.in_use), 'item')} that running commands use")
    return lines(*parts)


def _export(result: api.CacheExportResult) -> str:
    size = text.size(sum(file.size for file in result.files))
    return f"{text.plural(len(result.files), 'file')} ({size}) in {result.folder}"


ACTIONS = {
    "info": (api.cache_info, _info),
    "prune": (api.cache_prune, _prune),
    "export": (api.cache_export, _export),
}
