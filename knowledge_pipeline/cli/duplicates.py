"""`kp duplicates`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some

if TYPE_CHECKING:
    from knowledge_pipeline.operations.duplicates import Group, Member

_HEADINGS = {
    "QUARANTINE_FOR_REVIEW": "To review",
    "LINK_AS_COPY": "Copies",
    "LINK_AS_VERSION": "Versions",
    "MARK_CONTAINMENT": "Excerpts",
    "LINK_AS_TRANSLATION": "Translations",
    "SUPPRESS_FROM_RETRIEVAL": "Suppressed",
    "SHARE_PHYSICAL_BLOB_ONLY": "Same file under other terms",
    "KEEP_SEPARATE": "Alike, but kept apart",
}
_GROUPS_SHOWN, _RELATIONS_SHOWN = 10, 5


def duplicates(
    globs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[GLOB]...", help="Only the groups with a document at these paths, or with this id."),
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", help="byte_exact, normalized_exact, near, contained, semantic, or one of `kp relate`."),
    ] = None,
    actions: Annotated[list[str] | None, typer.Option("--action", help="Such as link_as_copy.")] = None,
    all_: Annotated[bool, typer.Option("--all", help="List every group and relation, not the first few.")] = False,
    config: Config = None,
    collection: Collection = None,
    json: Json = False,
) -> None:
    """List copies, versions, excerpts and translations, and what keeps similar documents apart."""
    run = open_run(config)
    from knowledge_pipeline.operations.duplicates import groups
    from knowledge_pipeline.stages.relate.stage import RELATE

    found = {
        name: groups(run, name, globs or (), kinds or (), actions or ()) for name in run.settings.chosen(collection)
    }
    pending = {name: RELATE.pending(run, name) for name in found}
    if json:
        print_json({"collections": {name: {"pending": pending[name], "groups": found[name]} for name in found}})
        return
    for name, listed in found.items():
        nothing = "no relation matches" if globs or kinds or actions else "no duplicates found"
        say((name, "bold"), ": ", count(len(listed), "group") if listed else nothing)
        _show(listed, all_, with_source=len(run.settings.sources_of(name)) > 1)
        if pending[name]:
            say(("The latest changes are not compared yet: run `kp sync`.", "yellow"))


def _show(groups: list[Group], everything: bool, with_source: bool) -> None:
    from knowledge_pipeline.operations.duplicates import describe

    def name(member: Member) -> str:
        return f"{member.source + ':' if with_source else ''}{member.path}{'' if member.at_source else ' (gone)'}"

    for action, alike in groupby(groups, lambda group: group.action):
        listed = list(alike)
        say()
        say((_HEADINGS[action], "bold"), (f"  {action}, {count(len(listed), 'group')}", "dim"))
        for group in listed if everything else listed[:_GROUPS_SHOWN]:
            lines = [f"{name(link.document)} {describe(link, name(link.members[-1]))}" for link in group.relations]
            if len(lines) > 1:
                say(f"  {count(len(group.documents), 'document')}:")
            say_some(lines, None if everything else _RELATIONS_SHOWN, "    " if len(lines) > 1 else "  ")
        if not everything and len(listed) > _GROUPS_SHOWN:
            say((f"  and {count(len(listed) - _GROUPS_SHOWN, 'more group')}: --all lists them", "dim"))
        if action == "QUARANTINE_FOR_REVIEW":
            say("  They stay searchable. `kp relate` records what they are.")


COMMANDS: list[Command] = [duplicates]
