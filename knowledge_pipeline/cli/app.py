"""The list of commands."""

import typer

from knowledge_pipeline.cli import (
    decide,
    duplicates,
    evaluate,
    init,
    options,
    releases,
    search,
    serve,
    status,
    sync,
    ui,
    withdraw,
)

app = typer.Typer(
    help="Keep a search index true to its documents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(options.root)

for module in (init, sync, search, status, evaluate, releases, duplicates, decide, withdraw, ui, serve):
    for command in module.COMMANDS:
        app.command()(command)
