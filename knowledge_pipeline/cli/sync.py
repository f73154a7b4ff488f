"""`kp plan` and `kp sync`."""

import os
import signal
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.status import show_attention, show_gates
from knowledge_pipeline.cli.terminal import count, print_json, printable, say, say_some
from knowledge_pipeline.model.clock import utc_now

if TYPE_CHECKING:
    from knowledge_pipeline.operations.summary import Summary
    from knowledge_pipeline.workers.run import Run

_PLANNED = ("added", "changed", "renamed", "deleted", "excluded", "withdrawn", "restricted")
_STAGE_CAUSES = {
    "parse": "parse (a parser changed, a retry is due, or a decision was made)",
    "identify": "work out access and metadata again (its settings changed)",
    "chunk": "chunk and embed (the chunk size or the model changed, or the last run stopped there)",
    "embed": "embed (the model changed, or the last run stopped there)",
}


def plan(config: Config = None, collection: Collection = None, json: Json = False) -> None:
    """Show what a sync would change. Nothing is written."""
    run = open_run(config)
    from knowledge_pipeline.operations.plan import make_plan
    from knowledge_pipeline.operations.preview import preview_plan
    from knowledge_pipeline.operations.status import collection_status

    made = make_plan(run, run.settings.chosen(collection))
    changes = preview_plan(run, made)
    stages = {name: source.first_stage for name, source in made.sources.items()}
    problems = {name: source.scan.problem for name, source in made.sources.items() if source.scan.problem}
    if json:
        totals = Counter[str](change.change for listed in changes.values() for change in listed)
        print_json(
            {
                "pending": made.pending,
                "documents": {kind: totals[kind] for kind in _PLANNED},
                "sources": {
                    name: {"first_stage": stages.get(name), "problem": problems.get(name), "changes": listed}
                    for name, listed in changes.items()
                },
                "collections": {name: {"next_step": step} for name, step in made.collections.items()},
            }
        )
        raise typer.Exit(1 if problems else 0)
    for name in changes:
        kinds = Counter(change.change for change in changes[name])
        stage = _STAGE_CAUSES.get(stages.get(name) or "")
        say((name, "bold"), ": ", ", ".join(f"{n:,} {kind}" for kind, n in kinds.items()) or "no file changed")
        for kind in kinds:
            lines = [
                f"{kind:<{max(9, len(kind) + 1)}}{c.path}{f'  ({c.detail})' if c.detail else ''}"
                for c in changes[name]
                if c.change == kind
            ]
            say_some(lines, 10, "  ")
        if stage:
            say(f"  A sync would {stage}.")
        if name in problems:
            say("  ", (f"{problems[name]}. Nothing would be deleted.", "red"))
    for name, step in () if any(stages.values()) else made.collections.items():
        if step:
            say(f"A sync would {step} the index of {name}.")
    waiting = [name for name in made.collections if collection_status(run, name).needs_person]
    for name in waiting:
        say((f"{name} has held changes or a blocked release. `kp status` says what to decide.", "yellow"))
    if made.pending or not waiting:
        say("Run `kp sync` to carry this through to a release." if made.pending else "Nothing to do.")
    raise typer.Exit(1 if problems else 0)


def sync(
    config: Config = None,
    collection: Collection = None,
    full: Annotated[bool, typer.Option("--full", help="Trust no file date, and read the whole index back.")] = False,
    no_publish: Annotated[bool, typer.Option("--no-publish", help="Build and judge, but release nothing.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, and sync each change as it comes.")] = False,
    json: Json = False,
) -> None:
    """Bring the index up to date: read, build, judge and release."""
    with suppress(OSError):  # a sandbox may forbid it
        os.nice(10)  # searches on the same machine go first; threads and workers inherit it
    run = open_run(config, full=full)
    collections = run.settings.chosen(collection)
    if watch:
        _watch(run, collection, not no_publish, json)
    from knowledge_pipeline.defs.sync import sync as run_sync

    summary = run_sync(run, collections, release=not no_publish)
    print_json(summary) if json else _show(summary)
    _show_errors(summary.errors)
    raise typer.Exit(1 if summary.errors else 3 if any(s.needs_person for s in summary.status.values()) else 0)


def _watch(run: Run, collection: str | None, release: bool, json: bool) -> None:
    """Reports each sync that has something new to say."""
    from knowledge_pipeline.defs.watch import watch

    # A script's background job starts with SIGINT ignored, and Dagster would make it ignore SIGTERM as well.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    typer.echo("Watching for changes. Ctrl-C stops.", err=True)
    told: object = None
    with closing(watch(run, collection, release=release)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                if told != (told := str(outcome)):
                    if json:
                        print_json({"error": str(outcome)}, one_line=True)
                    _show_errors([str(outcome)])
            elif told != (told := (outcome.status, outcome.errors)):
                if json:
                    print_json(outcome, one_line=True)
                else:
                    say((f"{datetime.now(ZoneInfo(run.settings.timezone)):%H:%M:%S}", "dim"))
                    _show(outcome)
                _show_errors(outcome.errors)


def _show(summary: Summary) -> None:
    say(("Documents  ", "bold"), ", ".join(f"{n:,} {kind}" for kind, n in summary.documents.items() if n) or "none")
    work = f"{count(summary.work['parsed'], 'document')} parsed, {count(summary.work['embedded'], 'chunk')} embedded"
    say(("Work       ", "bold"), f"{work}, in {summary.seconds:.1f} s")
    if summary.expired:
        say(("Retention  ", "bold"), f"{count(summary.expired, 'deleted document')} purged")
    for name, status in summary.status.items():
        published = summary.collections[name].published
        size = f"{count(status.documents, 'document')}, {count(status.chunks, 'chunk')}"
        if status.candidate:
            serving = f"; {status.generation} still serves" if status.generation else ""
            state = (f"{status.candidate} is not published{serving}", "red" if status.blocked else "yellow")
        elif status.generation:
            state = (f"{status.generation} {'published' if published else 'still serves'} ({size})", "green")
        else:
            state = ("no document to release yet", "yellow")
        say(("Release    ", "bold"), f"{name}: ", state)
        if published or status.candidate:
            show_gates(status)
        show_attention(status, 5)
        soon = [doomed for doomed in status.retention if doomed.purge_at < utc_now() + timedelta(days=7)]
        if soon and published:
            say(f"Retention purges {count(len(soon), 'deleted document')} within a week. `kp status` lists them.")


def _show_errors(errors: list[str]) -> None:
    for error in errors:
        typer.echo(f"error: {printable(error)}", err=True)


COMMANDS: list[Command] = [plan, sync]
