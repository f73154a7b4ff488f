"""`kp serve` and `kp mcp`."""

from knowledge_pipeline.cli.options import Command

COMMANDS: list[Command] = []
