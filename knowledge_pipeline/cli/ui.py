"""`kp ui`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Command, Config


def ui(config: Config = None, port: Annotated[int, typer.Option(help="On 127.0.0.1.")] = 3000) -> None:
    """Run the Dagster UI and daemon."""
    from knowledge_pipeline.defs.home import dagster_home
    from knowledge_pipeline.settings import load_settings

    settings = load_settings(config)
    environment = {**os.environ, "KP_CONFIG": settings.file, "DAGSTER_HOME": str(dagster_home(settings))}
    dagster = str(Path(sys.executable).with_name("dagster"))
    os.execve(
        dagster,
        [dagster, "dev", "-m", "knowledge_pipeline.definitions", "-h", "127.0.0.1", "-p", str(port)],
        environment,
    )


COMMANDS: list[Command] = [ui]
