"""Where Dagster keeps the history of a project's runs."""

import os
from pathlib import Path

from knowledge_pipeline.settings import Settings

_DAGSTER_YAML = Path(__file__).with_name("dagster.yaml")  # dagster_home/ in a checkout links to it


def dagster_home(settings: Settings) -> Path:
    """`DAGSTER_HOME` if it is set, else a folder in the project's local state."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given)
    settings.local_state.mkdir(mode=0o700, parents=True, exist_ok=True)
    home = settings.local_state / "dagster"
    home.mkdir(mode=0o700, exist_ok=True)  # someone else may have made the folder above
    if not (home / "dagster.yaml").exists():
        (home / "dagster.yaml").write_bytes(_DAGSTER_YAML.read_bytes())
    return home
