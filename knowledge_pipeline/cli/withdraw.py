"""The commands that take documents away: `kp revoke`, `kp purge` and `kp hold`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, Reason, open_run
from knowledge_pipeline.cli.terminal import count, print_json, printable, say, say_some
from knowledge_pipeline.model.errors import UsageError

if TYPE_CHECKING:
    from knowledge_pipeline.model.decisions import Decision

_NAMED = typer.Argument(metavar="PATH_OR_ID", help="A document's path or id, a folder, or a glob.")
Lift = Annotated[bool, typer.Option("--lift", help="Undo it.")]


def revoke(
    name: Annotated[str | None, _NAMED] = None,
    principal: Annotated[
        str | None, typer.Option(help="Only for this principal; with no document, everywhere.")
    ] = None,
    lift: Lift = False,
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Take access away at once, until it is lifted."""
    run = open_run(config)
    from knowledge_pipeline.operations import revoke as revokes

    rows, released = [], {}
    for each in [run.settings.collection(collection)] if name is not None else run.settings.chosen(collection):
        if lift:
            rows += revokes.lift(run, each, name, principal, reason)
        else:
            revoked = revokes.revoke(run, each, name, principal, reason)
            rows, released[each] = rows + revoked.decisions, revoked.generation
    if json:
        print_json({"decisions": rows, "released": released})
    else:
        _show_revoke(rows, released, name, principal, lift)
    if not lift:
        _fail_for(revokes.out_of_reach(run))


def _fail_for(warnings: list[str]) -> None:
    if warnings:
        typer.echo("\n".join(f"error: {printable(warning)}" for warning in warnings), err=True)
        raise typer.Exit(1)


def _show_revoke(
    rows: list[Decision],
    released: dict[str, str | None],
    name: str | None,
    principal: str | None,
    lift: bool,
) -> None:
    if not rows:
        raise UsageError("No such revoke stands. Give the same document and --principal as when it was made.")
    paths = sorted({row.path for row in rows if row.path})
    what = f"{principal or 'all access'} on {count(len(paths), 'document')}" if name else f"{principal} everywhere"
    say((f"{'Lifted the revoke of' if lift else 'Revoked'} {what}", "bold"))
    say_some(paths, 10)
    for generation in filter(None, released.values()):
        say(f"{generation} is published, so the index itself obeys it too.")
    if lift and name:
        say("Access returns with the next sync.")
    elif pattern := next((row.pattern for row in rows if row.pattern), None):
        say(f"It also covers files that come to {pattern} later.")


def purge(
    name: Annotated[str, _NAMED],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask on a terminal.")] = False,
    lift: Annotated[bool, typer.Option("--lift", help="Let a purged file be captured from its source again.")] = False,
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Erase documents, with all their versions, from the store and every index."""
    run = open_run(config)
    from knowledge_pipeline.operations import purge as purges

    collection = run.settings.collection(collection)
    if lift:
        paths = sorted({row.path or "" for row in purges.allow_again(run, collection, name, reason)})
        print_json({"lifted": paths}) if json else say(f"The next sync may capture {count(len(paths), 'file')} again.")
        return
    rows = purges.purgeable(run, collection, name)
    paths, documents = [row.path for row in rows], count(len({row.document_id for row in rows}), "document")
    if not yes and sys.stdin.isatty():
        say_some(paths, 10)
        typer.confirm(f"Erase {documents} for good?", abort=True, err=True)
    elif not yes and len({row.document_id for row in rows}) > 1:
        raise UsageError(f"{name} matches {documents}, and a purge cannot be undone. Add --yes to erase them all.")
    purges.purge(run, collection, rows, reason)
    copies, remains = purges.remaining_copies(run, collection, rows), purges.out_of_reach(run, rows)
    if json:
        purged = [{"document_id": row.document_id, "path": row.path} for row in rows]
        print_json({"purged": purged, "copies": copies, "remains": remains})
    else:
        say((f"Purged {documents}{' from the store, but not everywhere' if remains else ''}", "bold"))
        say_some(paths, 10)
        if any(row.at_source for row in rows):
            say("Files at the source are untouched. They are not served again unless their text is corrected.")
        if copies:
            say(("The same bytes stay in the store until these are purged too:", "yellow"))
            say_some(copies, 10)
    _fail_for(remains)


def hold(
    name: Annotated[str, _NAMED],
    lift: Lift = False,
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Put documents under legal hold, which prevents a purge."""
    run = open_run(config)
    from knowledge_pipeline.operations.legal_holds import legal_hold

    paths = [row.path for row in legal_hold(run, run.settings.collection(collection), name, reason, lift=lift)]
    if json:
        print_json({"lifted" if lift else "held": paths})
        return
    say((f"Legal hold {'lifted from' if lift else 'on'} {count(len(paths), 'document')}", "bold"))
    say_some(paths, 10)


COMMANDS: list[Command] = [revoke, purge, hold]
