"""`kp explain`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import msgspec
import typer

from knowledge_pipeline.cli.options import Collection, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say
from knowledge_pipeline.model.access import Access

if TYPE_CHECKING:
    from knowledge_pipeline.operations.explain import GenerationItem, Item, Lineage

_LINES = 12


def explain(
    subject: Annotated[str, typer.Argument(metavar="ID_OR_PATH", help="A path, any id, a citation or a generation.")],
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Show one item's state, history and lineage."""
    run = open_run(config)
    from knowledge_pipeline.operations.explain import explain as look_up

    found = look_up(run, run.settings.chosen(collection), subject)
    if json:
        print_json(found)
        return
    for item in found.items:
        _show_item(item, run.settings.timezone)
    for generation in found.generations:
        _show_generation(generation, run.settings.timezone)


def local_time(moment: datetime, timezone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"


def readers(access: Access) -> str:
    return (", ".join(access.allow) or "nobody") + (f" except {', '.join(access.deny)}" if access.deny else "")


def _field(name: str, *lines: str) -> None:
    """Of a long list it shows the end, which is the newest."""
    if len(lines) > _LINES:
        lines = (f"({len(lines) - _LINES:,} more with --json)", *lines[-_LINES:])
    for at, line in enumerate(lines):
        say("  ", (f"{'' if at else name:<16}", "dim"), line)


def _show_item(item: Item, timezone: str) -> None:
    from knowledge_pipeline.operations.duplicates import describe

    say((item.path, "bold"), f" in {item.source}: ", (item.state, "green" if item.state == "ACTIVE" else "yellow"))
    _field("why", item.reason)
    if not (item.document_id and item.access):
        return
    _field("document", item.document_id)
    _field("serving", item.serving or "nothing")
    _field("readers", readers(item.access))
    if item.hold:
        _field("held", item.hold)
    if item.lineage and item.revisions:
        _show_lineage(item.lineage)
        revisions = msgspec.structs.asdict(item.revisions)
        _field("revisions", *(f"{name:<10} {'none' if value is None else value}" for name, value in revisions.items()))
    _field(
        "paths",
        *(
            f"{local_time(at.at, timezone)}  {at.change:<8} {at.path}{f'  ({at.evidence})' if at.evidence else ''}"
            for at in item.locators
        ),
    )
    _field(
        "versions",
        *(
            f"{local_time(v.recorded_at, timezone)}  {v.document_version_id[:12]}  {v.state}"
            + (f", revision {v.revision}" if v.revision else "")
            + (f", after {v.parent_version_id[:12]}" if v.parent_version_id else "")
            for v in item.versions
        ),
    )
    _field(
        "decisions",
        *(
            f"{local_time(d.decided_at, timezone)}  {d.kind}{' lifted' if d.lifted else ''}"
            + (f" for {d.principal}" if d.principal else "")
            + f" by {d.decided_by}{f': {d.reason}' if d.reason else ''}"
            for d in item.decisions
        ),
    )
    _field("relations", *(f"{link.document.path} {describe(link)} ({link.action})" for link in item.relations))


def _show_lineage(lineage: Lineage) -> None:
    _field("chunks", *(f"{link.chunk_id}  {link.place}" for link in lineage.chunks))
    if len(lineage.chunks) == 1:
        _field("spans", *(f"{span.element}[{span.start}:{span.end}]" for span in lineage.chunks[0].spans))
    _field("representation", lineage.representation_id)
    _field("version", lineage.document_version_id)
    _field("raw digest", lineage.raw_digest)
    _field("source revision", lineage.source_revision)
    _field("run", lineage.run_id)


def _show_generation(item: GenerationItem, timezone: str) -> None:
    row, contracts = item.summary, item.manifest.contracts
    say((row.generation, "bold"), f" in {item.collection}: {row.state}")
    _field("kind", f"{row.kind}, with the content of {row.content_of}, after {row.parent or 'nothing'}")
    _field("holds", f"{count(row.documents, 'document')} in {count(row.chunks, 'chunk')}")
    _field("built", f"{local_time(row.created_at, timezone)} by run {row.run_id}")
    _field("published", local_time(row.published_at, timezone) if row.published_at else "never")
    _field("gates", *(f"{gate} {status}" for gate, status in row.gates.items()))
    _field("model", f"{contracts.model.name}/{contracts.model.contract}")
    _field("chunker", f"{contracts.chunker}, at most {contracts.max_tokens} tokens")
    _field("index", contracts.index)
    _field("sources", *(f"{name} up to row {seq}" for name, seq in item.manifest.content.sources.items()))
