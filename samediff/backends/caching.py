"""Bounded caches that are plain dicts, so that a hit costs one look-up."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any

_changing = threading.Lock()


def remember(cache: dict[Any, Any], key: Hashable, value: Any, limit: int) -> None:
    """Add to the cache, from which the oldest entry leaves when it is full."""
    with _changing:
        if len(cache) >= limit:
            del cache[next(iter(cache))]
        cache[key] = value
