"""Shrink the cache, least recently used first."""

import time
from dataclasses import dataclass

from wheelbuilder.base import cache_items
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.cache_items import CacheItem


@dataclass(frozen=True)
class Pruned:
    """`in_use` would have gone too, but for a running command. `size` is what is left."""

    removed: tuple[CacheItem, ...]
    in_use: tuple[CacheItem, ...]
    size: int


def prune(store: Cache, max_size: int | None, max_age: float | None, *, dry_run: bool) -> Pruned:
    """Remove what is older than `max_age` seconds, and then more until `max_size` is met."""
    items = cache_items.items(store)
    size = sum(item.size for item in items)
    now = time.time()
    removed, in_use = [], []
    for item in items:
        is_too_old = max_age is not None and now - item.last_used > max_age
        is_over_size = max_size is not None and size > max_size
        if not (is_too_old or is_over_size):
            break
        goes = item.claim not in store.held() if dry_run else cache_items.remove(store, item)
        if goes:
            removed.append(item)
            size -= item.size
        else:
            in_use.append(item)
    return Pruned(tuple(removed), tuple(in_use), size)
