"""`kp sync --watch`: one sync after another in a process that stays warm, each started by a change or by the clock."""

import gc
import logging
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import watchfiles

from knowledge_pipeline.defs.sync import sync
from knowledge_pipeline.defs.warm_up import warm_up_model
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.model.errors import as_pipeline_error
from knowledge_pipeline.operations.summary import Summary
from knowledge_pipeline.settings import Settings, load_settings
from knowledge_pipeline.sources.settling import Settling
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

_QUIET_MS = 50  # a save is over when nothing has changed for so long
_READY_MS = 200  # the first silence of this length shows that the watch is set up
_SETTLING_SECONDS = 0.5  # between looks at a file that is being written
_GARBAGE = 30_000  # objects; a Dagster run leaves about so many
_log = logging.getLogger(__name__)


def watch(first: Run, collection: str | None, *, release: bool) -> Generator[Summary | Exception]:
    """Yields the outcome of each sync, without end. A failed one is tried again at the next turn."""
    store, full, settling = first.store, first.full, Settling()
    expectations.warm_up()
    warm_up_model(first, lasting=True)
    while True:
        settings = store.settings
        with _noticing(settings) as (changed, replaced):
            while True:
                changed.clear()
                if replaced.is_set():
                    break
                try:
                    today = Store(load_settings(settings.file), store.s3)
                    if (today.settings, today.id) != (settings, store.id):  # the store may have been deleted
                        store = today
                        break
                    names = settings.chosen(collection)
                    yield sync(
                        Run(store, full=full, settling=settling, progress=first.progress), names, release=release
                    )
                    full = False
                except Exception as error:
                    if not (failure := as_pipeline_error(error)):
                        raise
                    yield failure
                if gc.get_count()[0] > _GARBAGE and not changed.is_set():
                    # Now, and not during a later sync; in a thread, since a finalizer would swallow Ctrl-C.
                    threading.Thread(target=gc.collect).start()
                changed.wait(_SETTLING_SECONDS if settling.waiting else settings.automation.scan_interval_seconds)


@contextmanager
def _noticing(settings: Settings) -> Iterator[tuple[threading.Event, threading.Event]]:
    """Sets the first event when a folder or the settings change. It only saves waiting: each sync lists every source.

    It sets the second too when a folder itself comes or goes, since a watch does not pass to its successor.
    """
    changed, replaced, stop = threading.Event(), threading.Event(), threading.Event()
    config = Path(settings.file).resolve()
    uris = {uri for source in settings.sources.values() for uri in (source.uri, source.inbox_uri) if uri}
    folders = {settings.resolve(uri) for uri in uris if "://" not in uri}

    def matters(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        within = (path.relative_to(folder) for folder in folders if path.is_relative_to(folder))
        visible = any(not any(part.startswith(".") for part in inner.parts) for inner in within)
        return path == config or (visible and not path.is_relative_to(settings.local_state))

    def listen(places: list[Path], recursive: bool, ready: threading.Event) -> None:
        try:
            for changes in watchfiles.watch(
                *places,
                watch_filter=matters,
                step=_QUIET_MS,
                rust_timeout=_READY_MS,
                yield_on_timeout=True,
                stop_event=stop,
                recursive=recursive,
                ignore_permission_denied=True,
            ):
                ready.set()
                if any(Path(name) in folders for _, name in changes):
                    replaced.set()
                if changes:
                    changed.set()
        except (OSError, RuntimeError) as error:
            seconds = settings.automation.scan_interval_seconds
            _log.warning("Changes cannot be watched for (%s). They are looked for every %s s instead.", error, seconds)
        finally:
            ready.set()

    parents = [parent for parent in {path.parent for path in (config, *folders)} if parent.is_dir()]
    present = [folder for folder in folders if folder.is_dir()]
    watched = [(places, deep, threading.Event()) for places, deep in ((parents, False), (present, True)) if places]
    listeners = [threading.Thread(target=listen, args=given, daemon=True) for given in watched]
    for listener in listeners:
        listener.start()
    try:
        for *_, ready in watched:  # else a save during the first sync could go unnoticed
            ready.wait(5)  # a busy log file beside the settings allows no silence
        yield changed, replaced
    finally:
        stop.set()
        for listener in listeners:
            listener.join()
