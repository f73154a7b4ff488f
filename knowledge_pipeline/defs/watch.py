"""`kp sync --watch`: one sync after another in a process that stays warm, each started by a change or by the clock."""

import logging
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import watchfiles

from knowledge_pipeline.defs.sync import sync
from knowledge_pipeline.defs.warm_up import warm_up_model
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.operations.summary import Summary
from knowledge_pipeline.settings import Settings, load_settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

_QUIET_MS = 50  # a save is over when nothing has changed for so long
_log = logging.getLogger(__name__)


def watch(first: Run, collection: str | None, *, release: bool) -> Generator[Summary | Exception, None, None]:
    """Yields the outcome of each sync, without end. A failed one is tried again at the next turn."""
    store, full = first.store, first.full
    expectations.warm_up()
    warm_up_model(first)
    while True:
        settings = store.settings
        with _noticing(settings) as changed:
            while True:
                changed.clear()
                try:
                    if (today := load_settings(settings.file)) != settings:
                        store = Store(today)
                        break
                    names = [settings.collection(collection)] if collection else list(settings.collections)
                    yield sync(Run(store, full=full, progress=first.progress), names, release=release)
                    full = False
                except (PipelineError, OSError) as error:
                    yield error
                changed.wait(settings.automation.scan_interval_seconds)


@contextmanager
def _noticing(settings: Settings) -> Iterator[threading.Event]:
    """Sets the event when a folder or the settings change. It only saves waiting: each sync lists every source."""
    changed, stop, config = threading.Event(), threading.Event(), Path(settings.file).resolve()
    uris = {uri for source in settings.sources.values() for uri in (source.uri, source.inbox_uri) if uri}
    folders = [folder for uri in uris if (folder := settings.resolve(uri)).is_dir()]

    def matters(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        within = (path.relative_to(folder) for folder in folders if path.is_relative_to(folder))
        visible = any(not any(part.startswith(".") for part in inner.parts) for inner in within)
        return path == config or (visible and not path.is_relative_to(settings.local_state))

    def listen(places: list[Path], recursive: bool) -> None:
        try:
            for _ in watchfiles.watch(
                *places,
                watch_filter=matters,
                step=_QUIET_MS,
                stop_event=stop,
                recursive=recursive,
                ignore_permission_denied=True,
            ):
                changed.set()
        except (OSError, RuntimeError) as error:
            seconds = settings.automation.scan_interval_seconds
            _log.warning("Changes cannot be watched for (%s). They are looked for every %s s instead.", error, seconds)

    watched = [([config.parent], False), *([(folders, True)] if folders else [])]
    listeners = [threading.Thread(target=listen, args=given, daemon=True) for given in watched]
    for listener in listeners:
        listener.start()
    try:
        yield changed
    finally:
        stop.set()
        for listener in listeners:
            listener.join()
