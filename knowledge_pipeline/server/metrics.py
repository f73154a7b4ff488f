"""Prometheus metrics. Their labels are names from the settings and the code, never a path or text."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily

from knowledge_pipeline.model.releases import Verdict
from knowledge_pipeline.server.overview import Overview
from knowledge_pipeline.store.generations import generation_number

type _Sample = tuple[str, dict[str, str], float]
_GAUGES = {
    "up": "1 if the collection can be searched and its state can be read.",
    "generation": "The number of the active generation.",
    "last_release_timestamp_seconds": "When the active generation was published.",
    "documents": "Documents in the active generation.",
    "chunks": "Chunks in the active generation.",
    "source_objects": "Objects at the sources, without the excluded.",
    "quarantined": "Objects in quarantine.",
    "held": "Changes that wait for a person.",
    "release_blocked": "1 if a release waits for a person.",
    "backlog": "Changes that were seen and are not released yet.",
    "backlog_age_seconds": "How long the oldest of those has waited.",
    "freshness_target_seconds": "The collection's `freshness_minutes`.",
    "outstanding_restrictions": "Documents that readers must filter until a restrict-only release is out.",
    "source_problem": "1 if the last scan of the source was incomplete.",
    "alert": "1 for each condition that needs a person.",
    "gate_status": "1 for the status of each gate on the candidate, or else on the active generation.",
    "gate_offenders": "The faults that each gate found.",
    "lag_seconds": "From a change at the source to its release, by stage, in the newest judged release.",
    "retrieval_score": "What the retrieval gate measured.",
}
_SIZES = ("documents", "chunks", "source_objects")  # they tell how much there is that a caller cannot find


class Traffic:
    """The requests of this process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._requests = Counter("kp_http_requests", "Requests.", ["route", "status"], registry=self.registry)
        self._seconds = Histogram("kp_http_request_seconds", "Time to answer.", ["route"], registry=self.registry)

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)


class _Gauges:
    def __init__(self, samples: Iterable[_Sample]) -> None:
        self._families = {name: GaugeMetricFamily(f"kp_{name}", text) for name, text in _GAUGES.items()}
        for name, labels, value in samples:
            self._families[name].add_sample(f"kp_{name}", labels, float(value))

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()


def exposition(traffic: Traffic, collections: dict[str, tuple[bool, Overview | None]], *, sizes: bool) -> bytes:
    """For each collection: whether it answers, and its state if that could be read."""
    samples = (
        (name, {"collection": collection, **labels}, value)
        for collection, (answers, overview) in collections.items()
        for name, labels, value in [("up", {}, answers and overview is not None), *_samples(overview)]
        if sizes or name not in _SIZES
    )
    return generate_latest(traffic.registry) + generate_latest(_Gauges(samples))


def _samples(overview: Overview | None) -> Iterator[_Sample]:
    if not overview:
        return
    status = overview.status
    plain = {
        "generation": generation_number(status.generation) if status.generation else None,
        "last_release_timestamp_seconds": overview.released_at.timestamp() if overview.released_at else None,
        "documents": status.documents,
        "chunks": status.chunks,
        "source_objects": status.at_source,
        "quarantined": len(status.quarantined),
        "held": len(status.held),
        "release_blocked": bool(status.blocked),
        "backlog": overview.backlog,
        "backlog_age_seconds": overview.backlog_age_seconds,
        "freshness_target_seconds": overview.freshness_target_seconds,
        "outstanding_restrictions": overview.outstanding_restrictions,
    }
    yield from ((name, {}, value) for name, value in plain.items() if value is not None)
    yield from (("source_problem", {"source": name}, bool(own.problem)) for name, own in status.sources.items())
    yield from (("alert", {"condition": condition}, 1) for condition in overview.alerts)
    for verdict in status.verdicts:
        yield from _of_verdict(verdict)


def _of_verdict(verdict: Verdict) -> Iterator[_Sample]:
    """Only known metrics are passed on: a gate may name others after a document's class."""
    gate, metrics = verdict.gate, verdict.metrics
    for status in ("passed", "warned", "failed"):
        yield "gate_status", {"gate": gate, "status": status}, verdict.status == status
    yield "gate_offenders", {"gate": gate}, metrics.get("offenders", 0)
    for stage in ("capture", "processing", "release", "total"):
        for percent in (95, 99):
            if (lag := metrics.get(f"{stage}_lag_p{percent}_seconds")) is not None:
                yield "lag_seconds", {"stage": stage, "percentile": str(percent)}, lag
    for measure in sorted(metrics.keys() & {"recall", "ndcg", "mrr"}):
        yield "retrieval_score", {"measure": measure}, metrics[measure]
