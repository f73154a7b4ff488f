"""The list of commands."""

import typer

from knowledge_pipeline.cli import decide, init, options, search, status, sync, ui

app = typer.Typer(
    help="Keep a search index true to its documents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(options.root)

for command in (init.init, sync.plan, sync.sync, search.search, status.status, decide.approve, decide.retry, ui.ui):
    app.command()(command)
