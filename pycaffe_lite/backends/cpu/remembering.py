"""Remembering what was worked out for a shape, within a budget of memory.

A plan has tables as long as a blob has positions, and some nets see a new shape with every image.
"""

from functools import lru_cache
from typing import Any, cast

from pycaffe_lite.backends.cpu.jit import Function

_PLANS_OF_A_KIND = 1024
# A net that needs more than this rebuilds its tables in each pass, at a small cost beside its work.
TABLE_BUDGET = 64 << 20

_caches: list[Any] = []
_spent = 0


def remembered(plan: Function) -> Function:
    _caches.append(cached := lru_cache(_PLANS_OF_A_KIND)(plan))
    return cast(Function, cached)


def spend(size: int) -> None:
    """Notes a new table's bytes. Past the budget, every plan is forgotten."""
    global _spent
    _spent += size
    if _spent > TABLE_BUDGET:
        for cache in _caches:
            cache.cache_clear()
        _spent = size
