"""The commands that record a person's decision."""

from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, Reason, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some
from knowledge_pipeline.model.decisions import RelationKind

Cause = Annotated[str, typer.Option(metavar="TEXT", help="Only those whose stated cause holds this text.")]
Globs = Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help="Only the documents at these paths.")]


def approve(
    globs: Globs = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            help="Only this kind: deletion, access, quarantine, garbled, retention, rollback, model, or a gate's name.",
        ),
    ] = None,
    cause: Cause = "",
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Approve held changes, override a failed gate, or resume releases after a rollback."""
    run = open_run(config)
    from knowledge_pipeline.operations import decisions

    approved = decisions.approve(run, run.settings.collection(collection), globs or (), kinds or (), reason, cause)
    if json:
        print_json({"approved": approved})
        return
    for kind in dict.fromkeys(finding.kind for finding in approved):
        say((f"Approved: {kind}", "bold"))
        say_some([finding.path or finding.reason for finding in approved if finding.kind == kind], 10)
    say("The next sync carries this out." if approved else "Nothing that matches is waiting for approval.")


def retry(
    globs: Globs = None,
    cause: Cause = "",
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Have the next sync parse quarantined files again."""
    run = open_run(config)
    from knowledge_pipeline.operations import decisions

    paths = decisions.retry(run, run.settings.collection(collection), globs or (), reason, cause)
    if json:
        print_json({"retried": paths})
        return
    say(f"The next sync parses {count(len(paths), 'file')} again." if paths else "No quarantined file matches.")
    say_some(paths, 10)


def relate(
    relation: Annotated[RelationKind, typer.Argument(metavar="RELATION", case_sensitive=False)],
    documents: Annotated[list[str], typer.Argument(metavar="DOCUMENT...", help="Paths or ids.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take the decision back.")] = False,
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Record how documents relate.

    \b
    same A B         A is a later state of B, and takes its document id
    supersedes A B   B stops serving once A is in force
    copy A B         A is a copy of B
    translation A B  A is a translation of B
    split A B C      A was split into B and C
    merge A B C      A was merged from B and C
    separate A B     they are unrelated, however alike; takes back a rename of B to A
    suppress A       A is left out of search
    """
    run = open_run(config)
    from knowledge_pipeline.operations.relate import relate as record

    rows = record(run, run.settings.collection(collection), relation, documents, reason, undo=undo)
    if json:
        print_json({"decisions": rows})
    else:
        say(f"{'Undone' if undo else 'Recorded'}: {relation} {' '.join(documents)}. The next sync carries this out.")


COMMANDS: list[Command] = [approve, retry, relate]
