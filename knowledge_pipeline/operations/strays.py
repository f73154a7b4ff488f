"""Indexes that the settings no longer name. They go on serving, and no revoke, delete or purge reaches them."""

import shutil
from typing import TYPE_CHECKING, cast

from knowledge_pipeline.engines.opensearch.aliases import Alias, noted
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

if TYPE_CHECKING:
    from knowledge_pipeline.engines.opensearch.engine import OpenSearchEngine


def stray_aliases(run: Run) -> list[Alias]:
    return [alias for alias in noted(run.store.objects) if not _is_in_use(run, alias)]


def stray_warnings(run: Run) -> list[str]:
    return [
        f"The alias {alias.place} is no longer in the settings, so no revoke, delete or purge reaches "
        "it. Put the settings back or, once its readers have moved, run `kp retire`."
        for alias in stray_aliases(run)
    ]


def retire_strays(run: Run, *, forget: bool = False) -> list[Alias]:
    """Deletes their indexes. With `forget` they stay as they are, and are no longer this store's concern."""
    strays = stray_aliases(run)
    for alias in strays:
        if not forget:
            engine = _engine(Run(Store(alias.settings(run.settings), run.store.s3)), alias.collection)
            if (own := _of_the_same_name(run, alias)) and not _are_apart(own.cluster(), engine.cluster()):
                raise UsageError(
                    f"{alias.index} may be another address of {run.settings.index}, so {alias.name} was not deleted. "
                    "If it is another cluster, delete its indexes there. Then run `kp retire --forget`."
                )
            for generation in engine.generations():
                engine.drop(generation)
        run.store.objects.delete(alias.key)
    if not forget:
        drop_local_strays(run)
    return strays


def drop_local_strays(run: Run) -> None:
    """Nothing reads these once the settings have changed, and the tables can rebuild them."""
    settings = run.settings
    for folder in (*settings.local_state.glob("indexes/*"), *settings.local_state.glob("history/*")):
        replaced = folder.parent.name == "indexes" and settings.index != "embedded"
        if replaced or folder.name not in settings.collections:
            shutil.rmtree(folder, ignore_errors=True)


def _engine(run: Run, collection: str) -> OpenSearchEngine:
    return cast("OpenSearchEngine", run.engine(collection))


def _of_the_same_name(run: Run, alias: Alias) -> OpenSearchEngine | None:
    engines = [] if run.settings.index == "embedded" else [_engine(run, name) for name in run.settings.collections]
    return next((engine for engine in engines if engine.alias == alias.name), None)


def _is_in_use(run: Run, alias: Alias) -> bool:
    if not (own := _of_the_same_name(run, alias)):
        return False
    return alias.index == run.settings.index or (alias.cluster is not None and alias.cluster == own.cluster())


def _are_apart(one: str | None, other: str | None) -> bool:
    return None not in (one, other) and one != other
