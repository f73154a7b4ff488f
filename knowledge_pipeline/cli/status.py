"""`kp status`, and the parts of it that a sync shows too."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.terminal import STATUS_COLOURS, count, print_json, say, say_some

if TYPE_CHECKING:
    from knowledge_pipeline.operations.status import CollectionStatus

_ON_SEVERAL = "Give them a rule or a sidecar. `kp approve --kind access` accepts all held access; a glob narrows it."


def status(
    config: Config = None,
    collection: Collection = None,
    all_: Annotated[bool, typer.Option("--all", help="List every document, not the first few.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if anything needs a person.")] = False,
    json: Json = False,
) -> None:
    """Show what serves, and what needs a person."""
    run = open_run(config)
    from knowledge_pipeline.operations.alerts import conditions
    from knowledge_pipeline.operations.status import collection_status

    states = {name: collection_status(run, name) for name in run.settings.chosen(collection)}
    alerts = {name: conditions(run, name, state) for name, state in states.items()}
    if json:
        print_json({"collections": states, "alerts": alerts})
    for name, state in () if json else states.items():
        size = f"{count(state.documents, 'document')} in {count(state.chunks, 'chunk')}"
        say(
            (name, "bold"),
            f": {state.generation} serves {size}" if state.generation else ": no release yet; run `kp sync`",
        )
        if state.behind:
            say("  ", (f"This machine's index is still {state.behind}. Run `kp sync` here.", "yellow"))
        if state.not_in_force:
            say(f"  {state.not_in_force:,} not in force (draft, archived, superseded, revoked or outside their dates)")
        if state.candidate:
            say("  ", (f"{state.candidate} is built and not published", "yellow"))
        show_gates(state)
        for source, found in state.sources.items():
            change = (
                f"last change seen {found.last_change.astimezone(ZoneInfo(run.settings.timezone)):%Y-%m-%d %H:%M %Z}"
                if found.last_change
                else "never scanned"
            )
            say(f"  source {source}: ", (found.problem, "red") if found.problem else change)
            say_some([f"{n:,} excluded: {reason}" for reason, n in found.excluded.items()], None if all_ else 8)
        _show_standing(state, ZoneInfo(run.settings.timezone), None if all_ else 10)
        show_attention(state, None if all_ else 10)
        for condition, message in alerts[name].items():
            if check or condition == "freshness":  # the others are shown above, or matter only to a monitor
                say((f"Alert: {message}.", "yellow"))
    raise typer.Exit(3 if check and any(alerts.values()) else 0)


def _show_standing(state: CollectionStatus, zone: ZoneInfo, most: int | None) -> None:
    if state.decisions:
        say(f"Standing decisions: {len(state.decisions):,}")
        lines = [
            f"{d.kind.replace('_', ' ')} of {d.target or 'everything'}{f' for {d.principal}' if d.principal else ''}"
            f"  ({d.decided_by}, {d.decided_at.astimezone(zone):%Y-%m-%d}{f': {d.reason}' if d.reason else ''})"
            for d in state.decisions
        ]
        say_some(lines, most)
    if state.retention:
        say(f"Retention will purge {count(len(state.retention), 'deleted document')}. `kp hold PATH` keeps one.")
        say_some([f"{doomed.purge_at.astimezone(zone):%Y-%m-%d}  {doomed.path}" for doomed in state.retention], most)


def show_gates(state: CollectionStatus) -> None:
    for verdict in state.verdicts:
        say(f"  {verdict.gate:<14}", (verdict.status, STATUS_COLOURS[verdict.status]), "  ", verdict.summary)


def show_attention(state: CollectionStatus, most: int | None) -> None:
    for reason in state.waiting:
        say(f"  It waits: {reason}.")
    for name, source in state.sources.items():
        for rule in source.unmatched_rules:
            say((f"The rule {rule!r} of {name} matches no file.", "yellow"), " Its pattern is relative to the source.")
        if source.set_aside:
            say((f"Events set aside in {name}: {len(source.set_aside):,}", "yellow"))
            say_some(source.set_aside, most)
    for note in state.notes[:most]:
        say((note, "yellow"))
    if state.quarantined:
        say((f"Quarantined: {len(state.quarantined):,}", "yellow"))
        say_some([f"{finding.path}: {finding.reason}" for finding in state.quarantined], most)
    for finding in state.blocked:
        say(("Blocked: ", "red"), finding.reason)
        say_some([f"{offender.subject}: {offender.problem}" for offender in finding.offenders], most)
        say("  ", finding.next_action)
    for reason, group in groupby(sorted(state.held, key=lambda f: f.reason), lambda f: f.reason):
        first, *others = group
        say(("Held: ", "yellow"), reason)
        say_some([finding.path for finding in (first, *others) if finding.path], most)
        say("  ", _ON_SEVERAL if others and first.kind == "access" else first.next_action)


COMMANDS: list[Command] = [status]
