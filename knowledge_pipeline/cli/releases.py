"""The commands about releases."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from knowledge_pipeline.cli.explain import explain, local_time, readers
from knowledge_pipeline.cli.options import Collection, Command, Config, Json, chosen, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some
from knowledge_pipeline.model.errors import UsageError

if TYPE_CHECKING:
    from knowledge_pipeline.operations.diff import DocumentChange, GenerationDiff, Setting, VersionDiff
    from knowledge_pipeline.operations.generations import Listed

All = Annotated[bool, typer.Option("--all", help="List everything, not the first few.")]
_STATE_STYLES = {"active": "green", "candidate": "yellow"}
_LISTED = 20


def generations(config: Config = None, collection: Collection = None, all_: All = False, json: Json = False) -> None:
    """List the generations, newest first."""
    run = open_run(config)
    from knowledge_pipeline.operations.generations import list_generations

    lists = {name: list_generations(run, name, None if all_ else _LISTED) for name in chosen(run, collection)}
    totals = {name: run.store.generations[name].count() for name in lists}
    if json:
        print_json({"collections": {name: {"total": totals[name], "generations": lists[name]} for name in lists}})
        return
    for name, listed in lists.items():
        say((name, "bold"), "" if listed else ": no generation yet; run `kp sync`")
        if listed:
            say((f"  {'':<9}{'state':<12}{'built':<18}{'documents':>9}{'chunks':>10}  kind", "dim"))
        for row in listed:
            built = local_time(row.created_at, run.settings.timezone)
            state = (f"{row.state:<12}", _STATE_STYLES.get(row.state, "dim"))
            say(f"  {row.generation:<9}", state, f"{built:<18}{row.documents:>9,}{row.chunks:>10,}  {_notes(row)}")
        if totals[name] > len(listed):
            say("  ", (f"and {totals[name] - len(listed):,} more; --all lists them", "dim"))


def _notes(row: "Listed") -> str:
    kind = (
        row.kind if row.kind == "content" else f"{row.kind} {'to' if row.kind == 'rollback' else 'of'} {row.content_of}"
    )
    gates = [f"{gate} {status}" for gate, status in row.gates.items() if status != "passed"]
    return "; ".join([kind, *gates, *([] if row.in_engine else ["in the tables only"])])


def diff(
    subjects: Annotated[
        list[str] | None, typer.Argument(metavar="[GENERATION [GENERATION] | PATH_OR_ID [VERSION [VERSION]]]")
    ] = None,
    principals: Annotated[
        list[str] | None, typer.Option("--as", metavar="PRINCIPAL", help="Read a document as this principal.")
    ] = None,
    config: Config = None,
    collection: Collection = None,
    all_: All = False,
    json: Json = False,
) -> None:
    """Compare two generations, or two versions of a document."""
    run, names = open_run(config), subjects or []
    from knowledge_pipeline.operations.diff import diff_generations, diff_versions

    name = run.settings.collection(collection)
    if len(names) <= 2 and all(re.fullmatch(r"[gG]?\d+", given) for given in names):
        if principals:
            raise UsageError("--as is for the versions of a document. Comparing generations shows no text.")
        between = diff_generations(run, name, names)
        print_json(between) if json else _show_generations(between, None if all_ else 50)
    elif len(names) <= 3:
        versions = diff_versions(run, name, names[0], names[1:], principals or ())
        print_json(versions) if json else _show_versions(versions, run.settings.timezone)
    else:
        raise UsageError("Give at most two generations, or one document and at most two of its versions.")


def _show_generations(found: "GenerationDiff", most: int | None) -> None:
    totals = f"{count(len(found.documents), 'document')} changed, {found.unchanged:,} unchanged"
    say((f"{found.before} -> {found.after}", "bold"), f": {totals}")
    _show_settings(found.contracts)
    say_some([_document_line(change) for change in found.documents], most, "  ")


def _document_line(change: "DocumentChange") -> str:
    line, old, new = f"{', '.join(change.changes):<10} {change.path}", change.before, change.after
    if old and new and old.path != new.path:
        line += f"  (from {old.path})"
    if old and new and old.access != new.access:
        line += f"  ({readers(old.access)} -> {readers(new.access)})"
    return line


def _show_settings(settings: list["Setting"]) -> None:
    for setting in settings:
        before, after = ("none" if value is None else value for value in (setting.before, setting.after))
        say("  ", (setting.name, "cyan"), f": {before} -> {after}")


def _show_versions(found: "VersionDiff", timezone: str) -> None:
    before, after = (
        f"{side.revision or side.document_version_id[:12]} ({local_time(side.recorded_at, timezone)})"
        for side in (found.before, found.after)
    )
    say((found.path, "bold"), f": {before} -> {after}")
    _show_settings(found.metadata)
    section = None
    for change in found.changes:
        if section != (section := change.heading_path):
            say((" > ".join(section) or "(top)", "cyan"), (f"  {change.place}", "dim"))
        say((f"+ {change.text}", "green") if change.change == "added" else (f"- {change.text}", "red"))
    if not found.changes:
        say("The text is the same.")


def rollback(
    generation: Annotated[
        str | None, typer.Argument(metavar="[GENERATION]", help="Default: the content before the last content release.")
    ] = None,
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Serve earlier content again, under today's restrictions, until `kp approve`."""
    run = open_run(config)
    from knowledge_pipeline.operations.rollback import rollback as roll_back

    name = run.settings.collection(collection)
    before = run.active(name)
    target, active = roll_back(run, name, generation)
    left_out, model = target.documents - active.documents, active.manifest.contracts.model
    if json:
        print_json(
            {
                "generation": active.generation,
                "content_of": target.generation,
                "documents": active.documents,
                "chunks": active.chunks,
                "left_out": left_out,
                "model": model.name,
            }
        )
        return
    size = f"{count(active.documents, 'document')}, {count(active.chunks, 'chunk')}"
    say((f"{active.generation} serves the content of {target.generation}", "green"), f" ({size}).")
    if left_out:
        say(f"Left out, as deleted, revoked, expired or purged since: {count(left_out, 'document')}.")
    if before and before.manifest.contracts.model.contract != model.contract:
        say((f"The model is {model.name} again: clients that send their own vectors must follow.", "yellow"))
    say("New content waits until `kp approve --kind rollback`. Restrictions are still released.")


def replay(
    generation: Annotated[str, typer.Argument(metavar="GENERATION")],
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Rebuild a generation from its manifest, and show that it is the same. Nothing is released."""
    run = open_run(config)
    from knowledge_pipeline.operations.replay import replay as rebuild

    found = rebuild(run, run.settings.collection(collection), generation)
    if json:
        print_json(found)
    else:
        size = f"{count(found.documents, 'document')}, {count(found.chunks, 'chunk')}, digest {found.digest}"
        say(
            (found.generation, "bold"), " ", ("is the same", "green") if found.same else ("differs", "red"), f": {size}"
        )
        if found.compared_with_engine:
            say("  Compared with its record, and with every row and vector in the engine.")
        else:
            say("  Compared with its record of documents, versions, access and chunk counts. It has left the engine.")
        if found.purged:
            say(f"  Purged since, and so left out: {count(len(found.purged), 'document')}")
            say_some(found.purged, _LISTED)
        say_some([f"{item.subject}: {item.problem}" for item in found.differences], _LISTED)
    raise typer.Exit(0 if found.same else 1)


def verify(config: Config = None, collection: Collection = None, all_: All = False, json: Json = False) -> None:
    """Check the blobs, the tables, the manifest and the active index against each other."""
    run = open_run(config)
    from knowledge_pipeline.operations.verify import verify as verify_all

    if not run.store.id:
        raise UsageError(f"There is no store at {run.settings.store} yet. Run `kp sync`.")
    found = verify_all(run, chosen(run, collection))
    if json:
        print_json(found)
    for check in () if json else found.checks:
        outcome = ("failed", "red") if check.problems else ("passed", "green")
        where = f" in {check.collection}" if check.collection else ""
        say(f"{check.name:<10}", outcome, f"  {count(check.checked, check.unit)}{where}")
        say_some([f"{item.subject}: {item.problem}" for item in check.problems], None if all_ else 10)
        if check.next_action:
            say("  ", check.next_action)
    raise typer.Exit(0 if found.ok else 1)


COMMANDS: list[Command] = [explain, verify, generations, diff, rollback, replay]
