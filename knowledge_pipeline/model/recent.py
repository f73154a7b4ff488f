"""Small caches that threads share without a lock."""

from collections.abc import Mapping


def with_recent[K, V](known: Mapping[K, V], key: K, value: V, most: int) -> dict[K, V]:
    """The last `most` entries, this one included. It is a new mapping, since another thread may be reading `known`."""
    return dict([*known.items(), (key, value)][-most:])
