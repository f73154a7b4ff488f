"""Options that commands share, and opening the project that they name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from knowledge_pipeline.workers.run import Run

type Command = Callable[..., None]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="Default: $KP_CONFIG, else ./knowledge.toml.")
]
Collection = Annotated[str | None, typer.Option(metavar="NAME", help="Needed only where there are several.")]
All = Annotated[bool, typer.Option("--all", help="List everything, not the first few.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Reason = Annotated[str, typer.Option(help="Why. It is recorded, with your user name.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"knowledge-pipeline {version('knowledge-pipeline')}")
        raise typer.Exit


def root(
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if config:  # the option may stand before the command as well as after it
        os.environ["KP_CONFIG"] = str(config)


def open_run(config: Path | None, *, full: bool = False) -> Run:
    from knowledge_pipeline.cli.progress import show_progress
    from knowledge_pipeline.settings import load_settings

    settings = load_settings(config)
    from knowledge_pipeline.store.catalog import Store
    from knowledge_pipeline.workers.run import Run

    return Run(Store(settings), full=full, progress=show_progress)
