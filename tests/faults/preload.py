"""What the fork server imports once. It must start no thread and use no table, or its children would hang."""

import gc
import pkgutil
from importlib import import_module

from tests.faults import steps

steps.notice_commits()
for _package in ("cli", "operations", "gates", "engines", "stages.parse.worker", "stages.parse.markdown"):
    _module = import_module(f"knowledge_pipeline.{_package}")
    for _found in pkgutil.walk_packages(getattr(_module, "__path__", ()), f"{_module.__name__}."):
        import_module(_found.name)
for _name in (
    "boto3",
    "filelock",
    "great_expectations",
    "knowledge_pipeline.defs.in_process",
    "knowledge_pipeline.encoder.remote",
    "opensearchpy",
    "pebble",
    "pytest",  # each child imports the main module again
    "tests.faults.processes",
    "tokenizers",
):
    import_module(_name)
gc.freeze()
