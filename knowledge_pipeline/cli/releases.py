"""The commands about releases."""

from typing import TYPE_CHECKING, Annotated

import typer

from knowledge_pipeline.cli.diff import diff
from knowledge_pipeline.cli.explain import explain, local_time
from knowledge_pipeline.cli.options import All, Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some
from knowledge_pipeline.model.errors import UsageError

if TYPE_CHECKING:
    from knowledge_pipeline.operations.generations import Listed

_STATE_STYLES = {"active": "green", "candidate": "yellow"}
_LISTED = 20


def generations(config: Config = None, collection: Collection = None, all_: All = False, json: Json = False) -> None:
    """List the generations, newest first."""
    run = open_run(config)
    from knowledge_pipeline.operations.generations import list_generations

    lists = {name: list_generations(run, name, None if all_ else _LISTED) for name in run.settings.chosen(collection)}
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


def _notes(row: Listed) -> str:
    kind = (
        row.kind if row.kind == "content" else f"{row.kind} {'to' if row.kind == 'rollback' else 'of'} {row.content_of}"
    )
    gates = [f"{gate} {status}" for gate, status in row.gates.items() if status != "passed"]
    return "; ".join([kind, *gates, *([] if row.in_engine else ["in the tables only"])])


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
    found = verify_all(run, run.settings.chosen(collection))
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
