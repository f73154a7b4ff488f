"""Tells an OpenLineage endpoint of each step, with its datasets. No fault of the endpoint fails a step."""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from knowledge_pipeline.defs.graph import NODES, SERVING, tables_of
from knowledge_pipeline.engines.opensearch.aliases import alias_name
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.workers.run import Run

if TYPE_CHECKING:
    from openlineage.client.event_v2 import RunEvent

_PRODUCER = "urn:knowledge-pipeline"
_TIMEOUT_SECONDS = 3
_ADDRESS = re.compile(r"(?P<scheme>\w+)://(.*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)")
_log = logging.getLogger(__name__)


class Lineage:
    """The events of one run. After one that cannot be delivered it sends no more, so a dead endpoint costs one wait."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.automation.openlineage_url or os.environ.get("OPENLINEAGE_URL")

    @contextmanager
    def of(self, run: Run, asset: str, partition: str) -> Iterator[None]:
        step = str(uuid.uuid4())
        self._send("START", run, asset, partition, step)
        try:
            yield
        except BaseException as error:
            self._send("FAIL" if isinstance(error, Exception) else "ABORT", run, asset, partition, step, error)
            raise
        self._send("COMPLETE", run, asset, partition, step)

    def _send(
        self, state: str, run: Run, asset: str, partition: str, step: str, error: BaseException | None = None
    ) -> None:
        if not self._url:
            return
        from openlineage.client.transport.http import HttpConfig, HttpTransport

        key = os.environ.get("OPENLINEAGE_API_KEY")
        auth = {"auth": {"type": "api_key", "apiKey": key}} if key else {}
        config = {"url": self._url.rstrip("/") + "/", "timeout": _TIMEOUT_SECONDS, "retry": {"total": 0}, **auth}
        try:
            HttpTransport(HttpConfig.from_dict(config)).emit(_event(state, run, asset, partition, step, error))
        except Exception as fault:
            self._url = None
            _log.warning("An OpenLineage event was not delivered (%s). This run sends no more.", type(fault).__name__)


def _event(state: str, run: Run, asset: str, partition: str, step: str, error: BaseException | None) -> RunEvent:
    from openlineage.client import event_v2 as ol
    from openlineage.client.facet_v2 import error_message_run, tags_run

    facets: dict[str, Any] = {"tags": tags_run.TagsRunFacet([tags_run.TagsRunFacetFields("run_id", run.id)])}
    if error:  # its kind alone: a message may name a restricted document
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(type(error).__name__, "python")
    reads = [_table(run, name) for name in NODES[asset].reads] or [_place(run, run.settings.sources[partition].uri)]
    return ol.RunEvent(
        eventType=ol.RunState(state),
        eventTime=utc_now().isoformat(),
        producer=_PRODUCER,
        run=ol.Run(step, facets),
        job=ol.Job(run.settings.automation.openlineage_namespace, f"{asset}.{partition}"),
        inputs=[ol.InputDataset(**dataset) for dataset in reads],
        outputs=[ol.OutputDataset(**(_index(run, partition) if asset == SERVING else _table(run, asset)))],
    )


def _table(run: Run, name: str) -> dict[str, Any]:
    from openlineage.client.facet_v2 import dataset_version_dataset, schema_dataset

    table = tables_of(run.store)[name]
    fields = [schema_dataset.SchemaDatasetFacetFields(column, str(kind)) for column, kind in table.schema.items()]
    facets = {
        "schema": schema_dataset.SchemaDatasetFacet(fields),
        "version": dataset_version_dataset.DatasetVersionDatasetFacet(str(table.version())),
    }
    return {**_place(run, table.uri), "facets": facets}


def _index(run: Run, collection: str) -> dict[str, Any]:
    if run.settings.index == "embedded":
        return _place(run, str(run.settings.local_state / "indexes" / collection))
    alias = alias_name(run.settings.opensearch.prefix, collection)
    return {**_place(run, run.settings.index), "name": alias}


def _place(run: Run, uri: str) -> dict[str, Any]:
    """OpenLineage names a dataset by its host and its path. Credentials and queries are left out."""
    if found := _ADDRESS.search(uri):
        return {"namespace": f"{found['scheme']}://{found['host']}", "name": found["path"].strip("/") or "/"}
    return {"namespace": "file", "name": str(run.settings.resolve(re.sub(r"^[a-z]+:", "", uri)))}
