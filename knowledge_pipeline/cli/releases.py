"""The commands about releases."""

from knowledge_pipeline.cli.options import Command

COMMANDS: list[Command] = []
