"""Who may read what. It imports nothing of the product, and knows only what a person did.

It keeps two bounds. `readers` is the most that may be shown: anything more is a leak. `owed` is the least, and it
leaves out each disputed document, for which a hold and a release would both be right.
"""

from dataclasses import dataclass, field

CALLERS = {
    "guest": (),
    "kim": ("user:kim", "group:hr"),
    "lee": ("user:Lee", "group:hr"),
    "park": ("user:park", "group:legal"),
}
ALL, NOBODY = frozenset(CALLERS), frozenset()
SOURCES = {"docs": ["everyone"], "vault": ["group:legal"]}
RULES = {"docs/hr": {"allow": ["group:hr"]}, "docs/plans": {"deny": ["user:kim"]}}

type Text = tuple[str, ...]  # its lines, each of which is a secret: words that no other line has
type Callers = frozenset[str]


def allowed(principals) -> Callers:
    return frozenset(name for name, held in CALLERS.items() if {"everyone", *held} & set(principals))


def denied(principals) -> Callers:
    """A denial ignores letter case."""
    folded = {principal.casefold() for principal in principals}
    return frozenset(name for name, held in CALLERS.items() if folded & {"everyone", *map(str.casefold, held)})


def folder_of(path):
    return path.rpartition("/")[0]


def stated(path, sidecar) -> Callers:
    """Whom the settings and a sidecar admit. A path begins with its source."""
    rule = RULES.get(folder_of(path), {})
    allow = sidecar.get("allow") or rule.get("allow") or SOURCES[path.partition("/")[0]]
    return allowed(allow) - denied([*rule.get("deny", ()), *sidecar.get("deny", ())])


@dataclass
class Version:
    readers: Callers
    draft: bool
    released: bool = False
    spared: bool = False  # another document had these words when they were purged, and a purge only lists such copies


@dataclass(eq=False)
class Document:
    path: str
    text: Text
    family: str  # shared with all copies of it, near or exact
    sidecar: dict = field(default_factory=dict)
    misnamed: dict = field(default_factory=dict)  # a sidecar under a name that the product does not read
    ending: str = "\n"
    state: str = "live"  # or "deleted" or "purged"; a purged file stays in its folder
    limit: Callers = ALL  # only a deliberate act raises it
    draft: bool = False  # only a deliberate act clears it
    revoked: Callers = NOBODY
    copied: bool = False  # whether `limit` and `draft` come from another document's words alone
    disputed: bool = False
    approved: bool = False  # until the next sync
    maybe_revoked: bool = False  # it was away when its folder was revoked
    synced_at: str | None = None  # its path at the last sync
    versions: dict[Text, Version] = field(default_factory=dict)

    @property
    def stated_draft(self):
        return self.sidecar.get("status") == "draft"


@dataclass
class Model:
    documents: list[Document] = field(default_factory=list)
    revoked_texts: dict[Text, Callers] = field(default_factory=dict)
    revoked_places: dict[str, Callers] = field(default_factory=dict)  # by a file's or a folder's path
    revoked_everywhere: Callers = NOBODY
    purged: set[Text] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)  # a restricted folder's new path, by its old one
    touched: set[str] = field(default_factory=set)  # the families that have changed since the last sync
    guarded: set[str] = field(default_factory=set)  # those of which anything was ever kept from anyone
    decided: set[str] = field(default_factory=set)  # those that a revoke or a purge has reached
    blocked: bool = False
    rolled_back: bool = False
    published: bool = True  # whether the last sync was allowed to publish
    current: bool = True  # false from the end of a rollback until the sync that carries that out

    def live(self):
        return [document for document in self.documents if document.state == "live"]

    def has_copies(self, document):
        return sum(other.family == document.family for other in self.documents) > 1

    def _revoked_at(self, path) -> Callers:
        return self.revoked_places.get(path, NOBODY) | self.revoked_places.get(folder_of(path), NOBODY)

    def _stated(self, document) -> Callers:
        return stated(document.path, document.sidecar) - self._revoked_at(document.path)

    def _carriers(self, text):
        """Each version that has exactly these words, with who may read it once it is released."""
        barred = self.revoked_texts.get(text, NOBODY)
        return [
            (version, version.readers - document.revoked - barred)
            for document in self.live()
            if (version := document.versions.get(text)) and (version.spared or text not in self.purged)
        ]

    def _standing(self, line):
        """Who may read a secret in any text that has it, and whether all of those are drafts."""
        texts = {text for document in self.live() for text in document.versions if line in text}
        found = [(readers, version.draft) for text in texts for version, readers in self._carriers(text)]
        found += [(d.limit - d.revoked, d.draft) for d in self.live() if d.approved and line in d.text]
        return NOBODY.union(*(readers for readers, _ in found)), bool(found) and all(draft for _, draft in found)

    def _may_join_a_renamed_folder(self, document):
        """A folder that holds nothing but held files looks like a restricted one under a new name."""
        folder = folder_of(document.path)
        others = [other for other in self.live() if other is not document and folder_of(other.path) == folder]
        is_open = any(d.limit == ALL and not (d.disputed or d.draft or d.family in self.touched) for d in others)
        return any(other.disputed for other in others) and not is_open

    # What people do

    def add(self, document):
        self.documents.append(document)
        self.touched.add(document.family)
        return document

    def add_copy(self, origin, text, copy):
        """`copy` holds `text`, which a sync has seen in `origin`, and perhaps a line more."""
        for line in text:
            readers, draft = self._standing(line)
            if "allow" not in copy.sidecar:
                copy.limit &= readers
            copy.draft |= draft and "status" not in copy.sidecar
        may_be_a_return = any(other.family == origin.family and other.state != "live" for other in self.documents)
        on_purpose = {"allow", "status"} <= copy.sidecar.keys() and not may_be_a_return
        copy.copied, copy.disputed = True, origin.family in self.guarded and not on_purpose
        return self.add(copy)

    def add_beside_renamed(self, old, document):
        """A new file is held like its neighbours, if they all are."""
        neighbours = [other for other in self.live() if folder_of(other.path) == self.renamed[old]]
        before = stated(f"{old}/any", {})
        if neighbours and all(other.limit <= before and not other.sidecar for other in neighbours):
            document.limit = before
        document.disputed = True
        self.touched |= {other.family for other in neighbours}
        return self.add(document)

    def change(self, document, **changes):
        """An accident or a chore, which may narrow access and never widens it."""
        before = (RULES.get(folder_of(document.path)), document.sidecar)
        was_open = document.limit == ALL and not document.draft
        if document.copied and "text" in changes:  # the words that it was held for are gone
            document.limit, document.draft = ALL, False
        document.copied = False
        vars(document).update(changes)
        rule, sidecar = before
        lost = (rule and rule != RULES.get(folder_of(document.path))) or sidecar.keys() - document.sidecar.keys()
        arrives = changes.keys() & {"path", "state"}
        among_copies = arrives and self.has_copies(document) and document.family in self.guarded
        unsure = document.misnamed or (arrives and not was_open and self.revoked_places)
        document.disputed |= bool(lost or among_copies or unsure)
        self.touched.add(document.family)

    def allow(self, document, principals):
        self.change(document, sidecar={**document.sidecar, "allow": principals}, misnamed={})
        document.limit = ALL

    def publish(self, document):
        self.change(document, sidecar={**document.sidecar, "status": "approved"})
        document.draft = False

    def approve(self):
        for document in self.live():
            if document.disputed:
                document.limit, document.draft = self._stated(document), document.stated_draft
                document.approved = True

    def revoke(self, place, callers):
        self.revoked_places[place] = self.revoked_places.get(place, NOBODY) | callers
        for document in self.documents:
            if place not in (document.path, folder_of(document.path)):
                continue
            self.guarded.add(document.family)
            self.decided.add(document.family)
            if document.state == "live":
                document.revoked |= callers
                self.revoked_places[document.path] = self._revoked_at(document.path) | callers
                for text in document.versions:
                    self.revoked_texts[text] = self.revoked_texts.get(text, NOBODY) | callers
            else:
                document.maybe_revoked = True

    def purge(self, document):
        for other in self.documents:
            for text in other.versions.keys() & document.versions.keys() - self.purged:
                other.versions[text].spared = True
        self.purged |= document.versions.keys()
        self.guarded.add(document.family)
        self.decided.add(document.family)
        document.state = "purged"

    def resume(self):
        self.rolled_back, self.current = False, False

    def sync(self, *, publish=True):
        self.published, self.current = publish, True
        for document in self.documents:
            if document.state == "live" and document.path != document.synced_at:
                document.disputed |= self._may_join_a_renamed_folder(document)
            document.synced_at = document.path if document.state == "live" else None
        for document in self.live():
            wanted = self._stated(document)
            bare = "allow" not in document.sidecar and "allow" not in RULES.get(folder_of(document.path), {})
            if bare and document.disputed and not wanted <= document.limit:  # held, with the readers that it had
                wanted = stated(document.path, {**document.sidecar, "allow": ["everyone"]}) - self._revoked_at(
                    document.path
                )
            document.limit &= wanted
            document.draft |= document.stated_draft
            if document.approved and document.family not in self.touched:
                document.disputed = False
            document.approved = False
            document.disputed |= self._is_held(document)
            if document.limit != ALL or document.draft:
                self.guarded.add(document.family)
            if self._revoked_at(document.path):
                self.decided.add(document.family)
            for version in document.versions.values():  # an old version needs every access since
                version.readers &= document.limit
            current = document.versions.setdefault(document.text, Version(NOBODY, document.draft))
            current.readers, current.draft = document.limit, document.draft
            current.released |= self.releasing and not document.draft
        self.touched = set()

    # What follows from it

    @property
    def releasing(self):
        return self.published and self.current and not (self.blocked or self.rolled_back)

    def _is_held(self, document):
        return document.limit != self._stated(document) or document.draft != document.stated_draft

    def readers(self, text) -> Callers:
        """All who may be shown these words, in any copy and by any way of reading."""
        released = (readers for version, readers in self._carriers(text) if version.released)
        return NOBODY.union(*released) - self.revoked_everywhere

    def owed(self, caller):
        """The documents that a search must find in their current text."""
        return [
            document
            for document in self.live()
            if self.releasing and not (document.disputed or document.draft or document.maybe_revoked)
            if not (document.family in self.decided and self.has_copies(document))
            if caller in document.limit - document.revoked - self.revoked_everywhere
        ]

    def exit_statuses(self):
        """Those that the last sync may have given. What is revoked or a draft may need no hold to stay out."""
        held = [d for d in self.live() if self._is_held(d) and d.family not in self.decided and not d.stated_draft]
        if self.published and (self.blocked or (held and not self.revoked_everywhere)):
            return {3}
        unsure = any(
            d.disputed or d.maybe_revoked or (d.family in self.decided and self.has_copies(d)) for d in self.documents
        )
        return {0} if self.releasing and not unsure else {0, 3}
