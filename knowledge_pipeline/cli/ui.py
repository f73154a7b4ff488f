"""`kp ui`."""

import os
import socket
import sys
from contextlib import suppress
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Command, Config
from knowledge_pipeline.model.errors import PipelineError, UsageError

_HOST = "127.0.0.1"  # the UI has no login
_QUIET = "ignore:Function `dev_command`,ignore:Parameter `owners`"  # Dagster warns about its own calls


def ui(config: Config = None, port: Annotated[int, typer.Option(min=1, max=65535, help=f"On {_HOST}.")] = 3000) -> None:
    """Run the Dagster UI and daemon, which keep the index up to date until Ctrl-C."""
    from knowledge_pipeline.cli.keeper import run_kept
    from knowledge_pipeline.defs.home import dagster_home
    from knowledge_pipeline.settings import load_settings
    from knowledge_pipeline.store.catalog import Store

    settings = load_settings(config)
    Store(settings)  # refuses a store of a newer format before anything is written
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    environment = {
        "PYTHONWARNINGS": _QUIET,
        **os.environ,
        "KP_CONFIG": settings.file,
        "DAGSTER_HOME": str(dagster_home(settings)),
    }
    print(f"Starting Dagster on http://{_HOST}:{port}", flush=True)
    arguments = ["dev", "-m", "knowledge_pipeline.definitions", "-h", _HOST, "-p", str(port), "--log-level", "warning"]
    with suppress(KeyboardInterrupt):
        run_kept([sys.executable, "-P", "-m", "dagster", *arguments], environment)
        raise PipelineError("Dagster has stopped by itself. Its last lines above give the cause.")


COMMANDS: list[Command] = [ui]
