"""Work on large arrays in blocks, which bound its memory and fit the cache."""

from collections.abc import Iterator

CACHE = 2**15  # the numbers that are handled at once where speed depends on the cache


def slices(count: int, step: float) -> Iterator[slice]:
    """Yield consecutive slices that cover `count` items."""
    size = max(int(step), 1)
    return (slice(first, min(first + size, count)) for first in range(0, count, size))
