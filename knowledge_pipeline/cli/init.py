"""`kp init`."""

import json
import os
import re
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Command, Config
from knowledge_pipeline.cli.terminal import printable, say
from knowledge_pipeline.model.errors import UsageError

_TEMPLATE = """\
# Paths are relative to this file. Secrets come from the environment.

store = ".knowledge"        # tables and blobs: a folder, or "s3://bucket/prefix"
index = "embedded"          # or OpenSearch, such as "https://search.example.com:9200"
# timezone = "Asia/Seoul"   # for schedules and bare dates; the default is UTC

[collections.{name}]
# gold = "gold.jsonl"       # questions that no release may answer worse, one a line:
#                           # {{"query": "...", "relevant": ["path"], "as": ["group:hr"]}}

[sources.{name}]
collection = "{name}"
uri = {uri}
allow = ["everyone"]        # who may read it; or name principals, such as "group:staff"
# exclude = ["drafts/**"]

# The last matching `allow` wins, and every matching `deny` counts.
# [[sources.{name}.rules]]
# match = "hr/**"
# allow = ["group:hr"]
# deny = ["user:kim"]
"""


def init(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Your documents: a folder, or s3://bucket/prefix.")],
    config: Config = None,
) -> None:
    """Write a knowledge.toml for a folder of documents."""
    from knowledge_pipeline.settings.project import config_file, expanded

    file = config_file(config)
    uri, path = folder, expanded(folder)
    if "://" not in folder:
        if not (folder and path.is_dir()):
            raise UsageError(f"{folder!r} is not a folder. Name the folder that holds your documents.")
        inside = path.resolve().is_relative_to(file.parent.resolve())
        uri = str(path) if path.is_absolute() and not inside else os.path.relpath(path.resolve(), file.parent.resolve())
    name = re.sub(r"[^a-z0-9_]+", "-", path.resolve().name.lower())[:40].strip("-_") or "docs"
    if printable(uri) != uri:
        raise UsageError(f"The name {folder} holds control characters or is not UTF-8. Rename the folder.")
    if file.exists():
        raise UsageError(f"{file} exists already. Edit it, or name another file with --config.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(_TEMPLATE.format(name=name, uri=json.dumps(uri, ensure_ascii=False)), encoding="utf-8")
    say(f"Wrote {file}. It lets everyone read {folder}; edit `allow` to restrict that.")
    say("Next: ", ("kp sync", "bold"), ", then ", ('kp search "your question"', "bold"))


COMMANDS: list[Command] = [init]
