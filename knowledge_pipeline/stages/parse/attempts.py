"""Gives blobs to parser workers, on this machine or on a cluster's nodes, and names what became of each."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import NamedTuple

from knowledge_pipeline.model.canonical import Parsed
from knowledge_pipeline.model.errors import ParseError, PipelineError
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.model.machine import cores
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.settings.parsing import ParseSettings
from knowledge_pipeline.stages.parse.ocr import LongScan
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.cluster import map_on_cluster, shared_store
from knowledge_pipeline.workers.pool import call_isolated, map_isolated
from knowledge_pipeline.workers.spread import overlapped

type Parser = Callable[[bytes, str, int], Parsed]
type Outcome = Parsed | ParseError | LongScan

_MB_AN_OCR_THREAD = 400
# So few files of these formats are read sooner than a worker starts, and leave the kept one small.
_FEW, _LIGHT = 8, {"markdown", "mdx", "text", "html", "csv"}


class Attempt(NamedTuple):
    tenant: str
    raw_digest: str
    size: int
    format: str
    timeout: float


def try_all(
    store: Store, parser: Parser, attempts: dict[str, Attempt], *, long: bool = False
) -> Iterator[tuple[str, Outcome]]:
    """Without `long`, the attempts share one time limit, and a long scan is handed back."""
    settings, limits = store.settings, store.settings.parsing
    if settings.ray:
        remote = (
            (key, (settings, store.id, parser, attempt, parser_contracts()[attempt.format], long))
            for key, attempt in attempts.items()
        )
        yield from map_on_cluster(settings.ray, _try_on_node, remote, "node" if long else "core")
        return
    if len(attempts) <= _FEW and all(attempt.format in _LIGHT for attempt in attempts.values()):
        yield from ((key, _try_alone(store, parser, attempt, long)) for key, attempt in attempts.items())
        return

    def task(key: str) -> tuple[str, tuple[bytes, str, int]]:
        return key, _arguments(store, attempts[key], long)

    for keys in [[key] for key in attempts] if long else [list(attempts)]:
        timeout = attempts[keys[0]].timeout
        tasks = overlapped(task, keys, lambda key: attempts[key].size, store.distant)
        for key, future in map_isolated(parser, tasks, len(keys), timeout, limits.max_memory_mb):
            yield key, _outcome(future, timeout, limits)


def _try_on_node(
    settings: Settings, store_id: str, parser: Parser, attempt: Attempt, contract: str, long: bool
) -> Outcome:
    """The parser has a process of its own here too, so a file's crash is never taken for the loss of the node."""
    if (own := parser_contracts()[attempt.format]) != contract:
        raise PipelineError(
            f"its parser is {own}, and this machine's is {contract}. Give every node the same libraries and OCR data."
        )
    return _try_alone(shared_store(settings, store_id), parser, attempt, long)


def _try_alone(store: Store, parser: Parser, attempt: Attempt, long: bool) -> Outcome:
    limits, arguments = store.settings.parsing, _arguments(store, attempt, long)
    future = call_isolated(parser, arguments, attempt.timeout, limits.max_memory_mb)
    # The worker may have been killed from outside. If that was a node going down, this second try will not finish.
    error = future.exception()
    if isinstance(error, BrokenExecutor) or getattr(error, "exitcode", None) in (-signal.SIGKILL, -signal.SIGTERM):
        future = call_isolated(parser, arguments, attempt.timeout, limits.max_memory_mb)
    return _outcome(future, attempt.timeout, limits)


def _arguments(store: Store, attempt: Attempt, long: bool) -> tuple[bytes, str, int]:
    ocr_threads = min(cores(), max(1, store.settings.parsing.max_memory_mb // _MB_AN_OCR_THREAD)) if long else 0
    return store.blob(attempt.tenant, attempt.raw_digest), attempt.format, ocr_threads


def _outcome(future: Future[Parsed], timeout: float, limits: ParseSettings) -> Outcome:
    from pebble import ProcessExpired

    try:
        return future.result()
    except (ParseError, LongScan) as error:
        return error
    except TimeoutError:
        advice = "Split the file, or raise `timeout_seconds` in [parsing] and run `kp retry`."
        return ParseError("timeout", f"the parser did not finish in {timeout:g} s", advice, retryable=True)
    except MemoryError:
        advice = "Split the file, or raise `max_memory_mb` in [parsing] and run `kp retry`."
        return ParseError("memory", f"the parser needed more than {limits.max_memory_mb} MB", advice, retryable=True)
    except ImportError as error:
        advice = "Install knowledge-pipeline again, or raise `max_memory_mb` in [parsing]; then run `kp retry`."
        return ParseError("parser_missing", f"its parser could not be loaded ({error})", advice, retryable=True)
    except BrokenExecutor as error:
        raise PipelineError(
            f"The parser's workers cannot run ({error}), perhaps for lack of memory. Run again."
        ) from None
    except ProcessExpired as error:  # native code also ends this way when it is refused memory
        advice = "Save the file again. If it is large, raise `max_memory_mb` in [parsing] and run `kp retry`."
        return ParseError("crash", f"the parser died (status {error.exitcode})", advice, retryable=True)
