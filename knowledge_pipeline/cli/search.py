"""`kp search`."""

import shutil
import textwrap
from typing import Annotated, Literal

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json
from knowledge_pipeline.cli.terminal import print_json, say


def search(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    principals: Annotated[
        list[str] | None, typer.Option("--as", metavar="PRINCIPAL", help="Search as this principal; may be repeated.")
    ] = None,
    mode: Annotated[Literal["hybrid", "keyword", "vector"], typer.Option(case_sensitive=False)] = "hybrid",
    k: Annotated[int, typer.Option("-k", metavar="N", help="The number of hits.")] = 5,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only documents with this tag.")
    ] = None,
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """Search the active release. Without --as, only what everyone may read is found."""
    from knowledge_pipeline.search.knowledge_base import KnowledgeBase

    results = KnowledgeBase.open(config, collection).search(query, principals or (), k, mode, tags=tags or ())
    if json:
        print_json(results)
        return
    width = min(shutil.get_terminal_size().columns, 110) - 3
    for number, hit in enumerate(results.hits, 1):
        say(f"{number}. ", (hit.citation.label, "bold"), (f"  {hit.score:.2f}", "dim"))
        say("   ", (" > ".join(hit.heading_path) or hit.title, "cyan"))
        for line in textwrap.wrap(
            " ".join(hit.text.split()),
            width if hit.language != "ko" else width * 3 // 5,
            max_lines=3,
            placeholder=" ...",
        ):
            say("   ", line)
        if hit.stale_since:
            say(
                "   ",
                (f"A newer revision has been in quarantine since {hit.stale_since:%Y-%m-%d %H:%M} UTC.", "yellow"),
            )
    if not results.hits:
        say(f"Nothing found for {', '.join(principals or ['everyone'])} in {results.generation}.")


COMMANDS: list[Command] = [search]
