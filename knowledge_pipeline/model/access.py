"""Who may read a document. Closed by default, and deny beats allow."""

from collections.abc import Iterable, Set

from msgspec import Struct

EVERYONE = "everyone"
DENIALS_ONLY = "denials-only:"  # before a name that can be denied, and that opens nothing


def held_by(principals: Iterable[str]) -> frozenset[str]:
    """All that a caller holds: its own principals and `everyone`."""
    return frozenset((*principals, EVERYONE))


def denial_names(held: Iterable[str]) -> frozenset[str]:
    return frozenset(
        spelling
        for principal in held
        for name in [principal.removeprefix(DENIALS_ONLY)]
        for spelling in (name, name.casefold())
    )


class Access(Struct, frozen=True):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    @classmethod
    def of(cls, allow: Iterable[str], deny: Iterable[str] = ()) -> Access:
        return cls(tuple(sorted(set(allow))), tuple(sorted(set(deny))))

    def permits(self, held: Set[str]) -> bool:
        return not held.isdisjoint(self.allow) and denial_names(held).isdisjoint(self.deny)

    def is_within(self, other: Access) -> bool:
        """Whether `other` admits every caller that this admits."""
        if not self.allow:
            return True
        allowed = EVERYONE in other.allow or set(self.allow) <= set(other.allow)
        return allowed and set(other.deny) <= set(self.deny)

    def narrowed_to(self, other: Access) -> Access:
        """Access that is within both this and `other`."""
        if self.is_within(other):
            return self
        if EVERYONE in other.allow:
            allow = set(self.allow)
        elif EVERYONE in self.allow:
            allow = set(other.allow)
        else:
            allow = set(self.allow) & set(other.allow)
        return Access.of(allow, self.deny + other.deny)
