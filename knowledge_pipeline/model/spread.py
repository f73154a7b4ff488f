"""Cuts work into parts, and lets its caller say where they are done."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol


class Spread(Protocol):
    """Like `map`, for a function of its argument alone. `characters` tells how much text an item holds."""

    def __call__[A, T](
        self, function: Callable[[A], T], items: Iterable[A], characters: Callable[[A], int]
    ) -> Iterator[T]: ...


def here[A, T](function: Callable[[A], T], items: Iterable[A], characters: Callable[[A], int]) -> Iterator[T]:
    return map(function, items)


def grouped[A](items: Iterable[A], size: Callable[[A], int], enough: int) -> Iterator[list[A]]:
    """A group ends with the item that makes it large enough."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group
