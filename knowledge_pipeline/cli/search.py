"""`kp search`."""

import shutil
import textwrap
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json
from knowledge_pipeline.cli.terminal import print_json, printable, say
from knowledge_pipeline.model.errors import UsageError, suggest

if TYPE_CHECKING:
    from knowledge_pipeline.search.hits import Hit

_ROWS = 3  # of a table, besides its header


def _filter(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Filters")


def search(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    principals: Annotated[
        list[str] | None, typer.Option("--as", metavar="PRINCIPAL", help="Search as this principal; may be repeated.")
    ] = None,
    mode: Annotated[Literal["hybrid", "keyword", "vector"], typer.Option(case_sensitive=False)] = "hybrid",
    k: Annotated[int, typer.Option("-k", metavar="N", help="The number of hits.")] = 5,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="Search what was in force then.")] = None,
    neighbours: Annotated[int, typer.Option(metavar="N", help="Add N passages on each side of a hit.")] = 0,
    no_rerank: Annotated[bool, typer.Option("--no-rerank", help="Skip the collection's reranker.")] = False,
    tags: Annotated[list[str] | None, _filter("--tag", "TAG", "With this tag; if repeated, with all.")] = None,
    sources: Annotated[list[str] | None, _filter("--source", "NAME", "From this source; may be repeated.")] = None,
    paths: Annotated[list[str] | None, _filter("--path", "PATH", "This file or folder; may be repeated.")] = None,
    classes: Annotated[list[str] | None, _filter("--class", "CLASS", "Of this class; may be repeated.")] = None,
    languages: Annotated[list[str] | None, _filter("--language", "CODE", "Such as en or ko; may be repeated.")] = None,
    fields: Annotated[list[str] | None, _filter("--field", "NAME=VALUE", "A custom field; may be repeated.")] = None,
    modified_after: Annotated[str | None, _filter("--modified-after", "TIME", "Changed then or later.")] = None,
    modified_before: Annotated[str | None, _filter("--modified-before", "TIME", "Changed before then.")] = None,
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Search the active release. Without --as, only what everyone may read is found."""
    from knowledge_pipeline.search.knowledge_base import KnowledgeBase

    base = KnowledgeBase.open(config, collection)
    known = base.store.settings.sources_of(base.collection)
    # Only here: an application's callers must not learn the names of sources that they cannot read.
    if unknown := [name for name in sources or () if name not in known]:
        raise UsageError(f"Unknown source {unknown[0]!r}. {suggest(unknown[0], known)}")
    results = base.search(
        query,
        principals or (),
        k,
        mode,
        tags=tags or (),
        sources=sources or (),
        paths=paths or (),
        classes=classes or (),
        languages=languages or (),
        fields=_named_values(fields or []),
        modified_after=modified_after,
        modified_before=modified_before,
        neighbours=neighbours,
        as_of=as_of,
        rerank=False if no_rerank else None,
    )
    if principals:
        from knowledge_pipeline.operations.near_names import near_callers

        for note in near_callers(base.store, base.collection, principals):
            typer.echo(f"note: {printable(note)}", err=True)
    if json:
        print_json(results)
        return
    for number, hit in enumerate(results.hits, 1):
        _show(number, hit, query)
    if not results.hits:
        when = f"as of {as_of}" if as_of else f"in {results.generation}"
        say(f"Nothing found for {', '.join(principals or ['everyone'])} {when}.")


def _named_values(pairs: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise UsageError(f"--field takes NAME=VALUE, such as line=3, not {pair!r}.")
        values.setdefault(name, []).append(value)
    return values


def excerpt(text: str, query: str, width: int) -> list[str]:
    """The start of prose. Of a table, its header and the rows that hold most of the query's words."""
    from knowledge_pipeline.engines.terms import query_terms

    def wrapped(part: str, lines: int) -> list[str]:
        return textwrap.wrap(" ".join(part.split()), width, max_lines=lines, placeholder=" ...")

    rows = [line for line in text.split("\n") if " | " in line]
    if len(rows) < 2 or 2 * sum(map(len, rows)) < len(text):
        return wrapped(text, 3)
    asked = query_terms(query).keys()
    best = sorted(range(1, len(rows)), key=lambda at: -len(asked & query_terms(rows[at]).keys()))[:_ROWS]
    shown = [line for at in (0, *sorted(best)) for line in wrapped(rows[at], 2)]
    return [*shown, "..."] if len(rows) > 1 + _ROWS else shown


def _show(number: int, hit: Hit, query: str) -> None:
    width = max(20, min(shutil.get_terminal_size().columns, 110) - 3)
    width = width if hit.language != "ko" else width * 3 // 5
    say(f"{number}. ", (hit.citation.label, "bold"), (f"  {hit.score:.2f}", "dim"))
    say("   ", (" > ".join(hit.heading_path) or hit.title, "cyan"))
    for passage in (*hit.before, None, *hit.after):
        for line in excerpt((passage or hit).text, query, width):
            say("   ", (f"| {line}", "dim") if passage else line)
    if hit.copies:
        names = [copy.path if copy.source == hit.source else f"{copy.path} ({copy.source})" for copy in hit.copies]
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        say("   ", (f"The same text is in {', '.join(names[:3])}{more}.", "dim"))
    if hit.stale_since:
        say(
            "   ",
            (f"Its source has changed since {hit.stale_since:%Y-%m-%d %H:%M} UTC, and that is not released.", "yellow"),
        )


COMMANDS: list[Command] = [search]
