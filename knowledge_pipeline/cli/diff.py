"""`kp diff`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from knowledge_pipeline.cli.explain import local_time, readers
from knowledge_pipeline.cli.options import All, Collection, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some
from knowledge_pipeline.model.errors import UsageError

if TYPE_CHECKING:
    from knowledge_pipeline.operations.diff.generations import DocumentChange, GenerationDiff
    from knowledge_pipeline.operations.diff.settings import Setting
    from knowledge_pipeline.operations.diff.versions import VersionDiff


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
    from knowledge_pipeline.operations.diff.generations import diff_generations
    from knowledge_pipeline.operations.diff.versions import diff_versions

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


def _show_generations(found: GenerationDiff, most: int | None) -> None:
    totals = f"{count(len(found.documents), 'document')} changed, {found.unchanged:,} unchanged"
    say((f"{found.before} -> {found.after}", "bold"), f": {totals}")
    _show_settings(found.contracts)
    say_some([_document_line(change) for change in found.documents], most, "  ")


def _document_line(change: DocumentChange) -> str:
    line, old, new = f"{', '.join(change.changes):<10} {change.path}", change.before, change.after
    if old and new and old.path != new.path:
        line += f"  (from {old.path})"
    if old and new and old.access != new.access:
        line += f"  ({readers(old.access)} -> {readers(new.access)})"
    return line


def _show_settings(settings: list[Setting]) -> None:
    for setting in settings:
        before, after = ("none" if value is None else value for value in (setting.before, setting.after))
        say("  ", (setting.name, "cyan"), f": {before} -> {after}")


def _show_versions(found: VersionDiff, timezone: str) -> None:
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
