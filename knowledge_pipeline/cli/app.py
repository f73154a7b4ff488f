"""The list of commands."""

from typing import Any

import typer
from typer.core import TyperCommand

from knowledge_pipeline.cli import (
    decide,
    duplicates,
    evaluate,
    init,
    options,
    releases,
    repair,
    search,
    serve,
    status,
    sync,
    ui,
    withdraw,
)
from knowledge_pipeline.cli.interrupts import end_soon_after_ctrl_c


class _Interruptible(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        end_soon_after_ctrl_c()
        return super().invoke(ctx)


app = typer.Typer(
    help="Keep a search index true to its documents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(options.root)

for module in (init, sync, search, status, evaluate, releases, duplicates, decide, withdraw, repair, ui, serve):
    for command in module.COMMANDS:
        app.command(cls=TyperCommand if module in (ui, serve) else _Interruptible)(command)  # servers shut down
