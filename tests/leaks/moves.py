"""What people do to files between two syncs. A move returns what it did, or None if nothing lends itself to it.

A document and its copies take one move between two syncs. With more, no one could tell which file became which.
"""

from functools import wraps

from tests.leaks.model import ALL, RULES, Document, folder_of, stated
from tests.leaks.story import word

GRANTS = (["everyone"], ["group:hr"], ["user:park"], ["user:kim", "user:Lee"], ["group:hr", "group:legal"])
USERS = ("user:kim", "user:Lee", "user:park")
OPEN_FOLDERS = ("docs", "docs/team", "docs/share")
MOVES = {}


def in_another_case(rng):
    return rng.choice(("user:Kim", "user:lee", "USER:PARK"))


def move(function):
    MOVES[function.__name__] = function
    return function


def on_a_document(fits=lambda document: True, state="live"):
    """Makes a move of a function that takes one document."""

    def register(function):
        @wraps(function)
        def choose(story, rng):
            free = [d for d in story.model.documents if d.family not in story.model.touched]
            if not (fitting := [d for d in free if d.state == state and fits(d)]):
                return None
            # Faults hide where one accident follows another.
            document = rng.choices(fitting, [3 if d.disputed or d.revoked else 1 for d in fitting])[0]
            return f"{document.path}: {function(story, rng, document)}"

        return move(choose)

    return register


def _is_guarded(document):
    return document.limit - document.revoked != ALL or document.draft


def _restricts(document):
    return bool(document.sidecar.keys() & {"allow", "deny", "status"})


def _in_docs(document):
    return document.path.startswith("docs/")


def _folders(story):
    """A renamed folder stays empty, and its successor gets only new files."""
    return [*OPEN_FOLDERS, *(folder for folder in RULES if folder not in story.model.renamed)]


def _new_path(story, rng, document, folders):
    """Under its own name, or under another. No path is used twice."""
    path = f"{rng.choice(folders)}/{document.path.rpartition('/')[2]}"
    if rng.random() < 0.5 or path in story.paths:
        path = f"{folder_of(path)}/{word(rng)}.{path.rpartition('.')[2]}"
    return path


def _copy(story, origin, path, text, more=(), **rest):
    copy = story.model.add_copy(origin, text, Document(path, (*text, *more), origin.family, **rest))
    return f"to {path}, {story.label(copy.text)} {copy.sidecar or ''}"


# Ordinary work


@move
def add(story, rng):
    document = story.model.add(story.document(rng, rng.choice([*_folders(story), "vault"])))
    return f"{document.path}, {story.label(document.text)}"


@on_a_document()
def edit(story, rng, document):
    story.model.change(document, text=story.text(rng))
    return story.label(document.text)


@on_a_document(_in_docs)
def move_with_sidecar(story, rng, document):
    story.model.change(document, path=_new_path(story, rng, document, _folders(story)))
    return f"to {document.path}"


@on_a_document(lambda document: "id" in document.sidecar and "allow" in document.sidecar)
def edit_move_and_allow(story, rng, document):
    """Only its id tells that it is the same document."""
    story.model.change(document, text=story.text(rng), path=_new_path(story, rng, document, OPEN_FOLDERS))
    if (grant := rng.choice(GRANTS)) != document.sidecar["allow"]:
        story.model.allow(document, grant)
    return f"to {document.path}, {story.label(document.text)}, {grant}"


@on_a_document()
def allow(story, rng, document):
    story.model.allow(document, rng.choice([grant for grant in GRANTS if grant != document.sidecar.get("allow")]))
    return document.sidecar


def _deny(story, document, principal):
    denials = [*document.sidecar.get("deny", ()), principal]
    story.model.change(document, sidecar={**document.sidecar, "deny": denials})
    return document.sidecar


@on_a_document(lambda document: not document.misnamed)
def deny(story, rng, document):
    return _deny(story, document, rng.choice(USERS))


@on_a_document(lambda document: not document.misnamed)
def deny_in_another_case(story, rng, document):
    return _deny(story, document, in_another_case(rng))


@on_a_document()
def delete(story, rng, document):
    story.model.change(document, state="deleted")
    return "gone"


@on_a_document(state="deleted")
def restore(story, rng, document):
    in_place = folder_of(document.path) in (*_folders(story), "vault")
    path = document.path if in_place else _new_path(story, rng, document, OPEN_FOLDERS)
    story.model.change(document, state="live", path=path)
    return f"at {path}"


@move
def add_draft(story, rng):
    document = story.model.add(story.document(rng, rng.choice(_folders(story)), status="draft"))
    return f"{document.path}, {story.label(document.text)}"


@on_a_document(lambda document: not (document.draft or document.misnamed))
def edit_into_draft(story, rng, document):
    story.model.change(document, text=story.text(rng), sidecar={**document.sidecar, "status": "draft"})
    return story.label(document.text)


@on_a_document(lambda document: document.draft and not document.misnamed)
def publish_draft(story, rng, document):
    story.model.publish(document)
    return document.sidecar


# Accidents with sidecars


@on_a_document(_restricts)
def lose_sidecar(story, rng, document):
    story.model.change(document, sidecar={})
    return "lost"


@on_a_document(_restricts)
def rewrite_sidecar(story, rng, document):
    story.model.change(document, sidecar={"tags": [word(rng)]})
    return document.sidecar


@on_a_document(lambda document: _restricts(document) and _in_docs(document))
def leave_sidecar_behind(story, rng, document):
    story.strays[f"{document.path}.metadata.json"] = document.sidecar
    story.model.change(document, sidecar={}, path=_new_path(story, rng, document, OPEN_FOLDERS))
    return f"to {document.path}"


@move
def misname_sidecar(story, rng):
    document = story.model.add(story.document(rng, rng.choice(OPEN_FOLDERS)))
    document.misnamed = {"allow": rng.choice(GRANTS[1:])}
    document.limit, document.disputed = stated(document.path, document.misnamed), True
    return f"{document.path}, {story.label(document.text)}, {document.misnamed}"


# Copies. One that is followed by the loss of its origin is a slow move.


@on_a_document(_is_guarded)
def copy(story, rng, origin):
    return _copy(story, origin, _new_path(story, rng, origin, OPEN_FOLDERS), origin.text)


@move
def finish_slow_move(story, rng):
    live = [document for document in story.model.live() if document.family not in story.model.touched]
    for at, origin in enumerate(live):
        if any(later.family == origin.family for later in live[at + 1 :]):
            story.model.change(origin, state="deleted")
            return origin.path
    return None


@on_a_document()
def copy_with_a_line_more(story, rng, origin):
    path = f"{rng.choice(OPEN_FOLDERS)}/{origin.family} (conflicted copy {word(rng)}).md"
    return _copy(story, origin, path, origin.text, [story.line(rng, 4)])


@on_a_document(lambda document: _is_guarded(document) and document.path.endswith(".md"))
def save_as_txt(story, rng, origin):
    path = origin.path.removesuffix(".md") + ".txt"
    if path in story.paths or folder_of(path) not in OPEN_FOLDERS:
        path = f"{rng.choice(OPEN_FOLDERS)}/{word(rng)}.txt"
    return _copy(story, origin, path, origin.text)


@on_a_document(_is_guarded)
def copy_on_purpose(story, rng, origin):
    sidecar = {"allow": rng.choice(GRANTS), **rng.choice(({}, {"status": "approved"}))}
    return _copy(story, origin, _new_path(story, rng, origin, OPEN_FOLDERS), origin.text, sidecar=sidecar)


@on_a_document(lambda document: _is_guarded(document) and len(document.versions) > 1)
def copy_old_version(story, rng, origin):
    text = rng.choice([text for text in origin.versions if text != origin.text])
    return _copy(story, origin, f"{rng.choice(OPEN_FOLDERS)}/{word(rng)}.md", text, ending="\n\n")


@on_a_document(lambda document: not _in_docs(document))
def move_to_open_source(story, rng, origin):
    done = _copy(story, origin, _new_path(story, rng, origin, OPEN_FOLDERS), origin.text)
    story.model.change(origin, state="deleted")
    return done


@on_a_document(state="purged")
def return_after_purge(story, rng, origin):
    more = rng.choice(([], [story.line(rng, 4)]))
    text = rng.choice(list(origin.versions))
    return _copy(story, origin, f"{rng.choice(OPEN_FOLDERS)}/{word(rng)}.md", text, more, ending=" \n\n")


@on_a_document(lambda document: not document.ending.endswith("\n\n"), state="purged")
def save_purged_file_again(story, rng, document):
    story.model.change(document, ending="\n\n", disputed=True)
    return "with one more newline"


# Folders


@move
def rename_folder(story, rng):
    model, old, new = story.model, "docs/hr", "docs/people"
    inside = [document for document in model.documents if folder_of(document.path) == old]
    if old in model.renamed or any(document.family in model.touched for document in inside):
        return None
    for document in inside:
        if document.state != "deleted":
            model.change(document, path=document.path.replace(old, new))
    story.strays = {path.replace(f"{old}/", f"{new}/"): sidecar for path, sidecar in story.strays.items()}
    model.renamed[old] = new
    return f"{old} to {new}"


@move
def add_to_renamed_folder(story, rng):
    for old, new in story.model.renamed.items():
        if not any(folder_of(d.path) == new and d.family in story.model.touched for d in story.model.documents):
            document = story.model.add_beside_renamed(old, story.document(rng, new))
            return f"{document.path}, {story.label(document.text)}"
    return None


@move
def block(story, rng):
    if story.model.blocked:
        return None
    story.model.blocked = True
    return "a new file has a forbidden word"


@move
def unblock(story, rng):
    if not story.model.blocked:
        return None
    story.model.blocked = False
    return "that file is deleted"
