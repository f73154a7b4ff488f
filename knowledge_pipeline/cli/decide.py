"""The commands that record a person's decision."""

from collections import Counter
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, Reason, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some

Globs = Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help="Only the documents at these paths.")]


def approve(
    globs: Globs = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", help="Only this kind: deletion, access, quarantine, rollback, model, or a gate's name."),
    ] = None,
    reason: Reason = "",
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Approve held changes, override a failed gate, or resume releases after a rollback."""
    run = open_run(config)
    from knowledge_pipeline.operations import decisions

    approved = decisions.approve(run, run.settings.collection(collection), globs or (), kinds or (), reason)
    if json:
        print_json({"approved": approved})
        return
    for kind in Counter(finding.kind for finding in approved):
        say((f"Approved: {kind}", "bold"))
        say_some([finding.path or finding.reason for finding in approved if finding.kind == kind], 10)
    say("The next sync carries this out." if approved else "Nothing that matches is waiting for approval.")


def retry(
    globs: Globs = None, reason: Reason = "", config: Config = None, collection: Collection = None, json: Json = False
) -> None:
    """Have the next sync parse quarantined files again."""
    run = open_run(config)
    from knowledge_pipeline.operations import decisions

    paths = decisions.retry(run, run.settings.collection(collection), globs or (), reason)
    if json:
        print_json({"retried": paths})
        return
    say(f"The next sync parses {count(len(paths), 'file')} again." if paths else "No quarantined file matches.")
    say_some(paths, 10)


COMMANDS: list[Command] = [approve, retry]
