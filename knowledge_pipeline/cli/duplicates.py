"""`kp duplicates`."""

from knowledge_pipeline.cli.options import Command

COMMANDS: list[Command] = []
