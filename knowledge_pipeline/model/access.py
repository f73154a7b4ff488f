"""Who may read a document. Closed by default, and deny beats allow."""

import re
from collections.abc import Iterable, Set

from msgspec import Struct

EVERYONE = "everyone"
DENIALS_ONLY = "denials-only:"  # before a name that can be denied, and that opens nothing
# A second name after a separator, or a list of bare names or of users. `group:CN=hr,OU=seoul` is one name.
_JOINED = re.compile(r"[,;|\s]\s*(?:(?:user|group|role|team):|everyone$)|[,;]\s*\w+:|^(?:user:)?[^:=,;]*[,;]", re.I)


def held_by(principals: Iterable[str]) -> frozenset[str]:
    """All that a caller holds: its own principals and `everyone`."""
    return frozenset((*principals, EVERYONE))


def denial_names(held: Iterable[str]) -> frozenset[str]:
    """The spellings by which these principals are denied. Denials ignore letter case, and an `allow` does not."""
    names = (principal.removeprefix(DENIALS_ONLY) for principal in held)
    return frozenset(spelling for name in names for spelling in (name, name.casefold()))


def require_one_name(principal: str) -> str:
    """Raises ValueError for several names in one text, which would deny none of them."""
    if _JOINED.search(principal):
        raise ValueError(f"{principal!r} is several principals in one text: give each on its own")
    return principal


class Access(Struct, frozen=True):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    @classmethod
    def of(cls, allow: Iterable[str], deny: Iterable[str] = ()) -> Access:
        return cls(tuple(sorted(set(allow))), tuple(sorted(denial_names(deny))))

    def __str__(self) -> str:
        denied = {name.casefold(): name for name in reversed(self.deny)}.values()
        return (", ".join(self.allow) or "nobody") + (f" except {', '.join(sorted(denied))}" if denied else "")

    def permits(self, held: Set[str]) -> bool:
        return not held.isdisjoint(self.allow) and (not self.deny or denial_names(held).isdisjoint(self.deny))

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


OPEN, CLOSED = Access((EVERYONE,)), Access()
