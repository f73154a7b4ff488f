"""What an operator decides. Each takes `kp`, and returns a true value unless nothing lends itself to it."""

from tests.leaks.model import ALL, denied, folder_of
from tests.leaks.moves import USERS, in_another_case

COMMANDS = {}


def command(function):
    COMMANDS[function.__name__] = function
    return function


def _revoke(model, kp, place, principal):
    kp("revoke", place.replace("/", ":", 1), *(["--principal", principal] if principal else []))
    model.revoke(place, denied([principal]) if principal else ALL)
    return True


@command
def revoke(model, rng, kp):
    return model.live() and _revoke(model, kp, rng.choice(model.live()).path, rng.choice((None, *USERS)))


@command
def revoke_in_another_case(model, rng, kp):
    return model.live() and _revoke(model, kp, rng.choice(model.live()).path, in_another_case(rng))


@command
def revoke_folder(model, rng, kp):
    folders = [folder for document in model.live() if "/" in (folder := folder_of(document.path))]
    return folders and _revoke(model, kp, rng.choice(folders), rng.choice((None, *USERS)))


@command
def revoke_everywhere(model, rng, kp):
    if model.revoked_everywhere:  # with more, few callers would be left to leak to
        return False
    principal = rng.choice((rng.choice(USERS), in_another_case(rng)))
    kp("revoke", "--principal", principal)
    model.revoked_everywhere |= denied([principal])
    return True


@command
def purge(model, rng, kp):
    if not (stored := [document for document in model.live() if document.text not in model.purged]):
        return False
    document = rng.choice(stored)
    kp("purge", document.path.replace("/", ":", 1), "--yes")
    model.purge(document)
    return True


@command
def approve(model, rng, kp):
    if not any(document.disputed for document in model.live()):
        return False
    kp("approve", "--kind", "access")
    model.approve()
    return True


@command
def roll_back(model, rng, kp):
    """It is refused, as wrong usage, if there is no earlier content."""
    if kp("rollback", *rng.choice(([], ["g1"])), statuses={0, 2}):
        return False
    model.rolled_back = True
    return True


@command
def resume(model, rng, kp):
    if not model.rolled_back:
        return False
    kp("approve", "--kind", "rollback")
    model.resume()
    return True
