"""Nothing vanishes: each listed object is indexed, or is left out for a recorded reason."""

from collections import Counter

import polars as pl

from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Entry, Offender
from knowledge_pipeline.model.words import count
from knowledge_pipeline.store.registry import AT_SOURCE, QUARANTINED, Registry

_MEND = "`kp status` gives the causes. Fix the files, or run `kp retry`."


def completeness(seen: Inspection) -> Judgement:
    generation = seen.generation
    misread = seen.misread("content")
    if (rows := seen.index.count()) != generation.chunks:
        misread.append(Offender(generation.generation, f"holds {count(rows, 'chunk')}, not {generation.chunks:,}"))
    faults = misread + (_unexpected(seen) + _unaccounted(seen) if generation.kind == "content" else [])
    quarantined = seen.registry.read(QUARANTINED)
    classes = Counter(row.business_class for row in quarantined if row.business_class)
    metrics = {
        "documents": generation.documents,
        "chunks": rows,
        "quarantined": len(quarantined),
        **{f"quarantined/{name}": n for name, n in classes.items()},
        **seen.fault_metrics(len(misread)),
    }
    if faults:
        advice = "Run `kp sync --full`, which compares everything and builds afresh."
        return Judgement("failed", "the index does not hold exactly what it should", advice, faults, metrics)
    advice = f'{_MEND} `kp approve --reason "..."` releases the rest without them.'
    if generation.kind == "content" and (blocking := _blocking(seen, quarantined)):
        return Judgement("failed", blocking[0] + _by_class(classes), advice, _offenders(blocking[1]), metrics)
    summary = f"{count(generation.documents, 'document')} in {count(rows, 'chunk')}"
    if quarantined:
        summary += f"; {len(quarantined):,} quarantined{_by_class(classes)}"
        return Judgement("warned", summary, _MEND, _offenders(quarantined), metrics)
    return Judgement("passed", summary, metrics=metrics)


def _unexpected(seen: Inspection) -> list[Offender]:
    """Compares the generation's own list with what the registry has in force."""
    served, unclear = seen.registry.served(seen.examined)
    faults = []
    for document_id, held in seen.examined.items():
        wanted = served.get(document_id)
        if document_id not in unclear and _revision(held) != _revision(wanted):
            problem = "is missing" if not held else "is not in force" if not wanted else "is at another revision"
            faults.append(Offender((wanted or held).path, problem))  # type: ignore[union-attr]
    chunked = seen.content.chunk_counts(entries := [entry for entry in seen.changed.values() if entry])
    empty = [e for e in entries if e.version.characters and e.version.representation_id not in chunked]
    return faults + [Offender(entry.path, "has text and no chunks") for entry in empty]


def _revision(entry: Entry | None) -> tuple[object, ...] | None:
    return (entry.source, entry.path, entry.version.representation_id, entry.version.metadata) if entry else None


def _unaccounted(seen: Inspection) -> list[Offender]:
    """Files that a scan captured and that identification passed over."""
    store, faults = seen.run.store, []
    for source in seen.run.settings.sources_of(seen.collection):
        # The mark is read before the rows, so whatever it covers is among them.
        if mark := store.mark(seen.settings.tenant, "identify", source):
            registered = Registry.newest(store, seen.collection, seen.run.now).objects(pl.col("source") == source)
            captured = store.snapshots[store.place_of(source)].latest()
            captured = captured.filter(pl.col("seq") <= mark.cursors["snapshots"], state="present")
            lost = captured.join(registered.filter(pl.col("state") != "deleted"), on="path", how="anti")
            faults += [
                Offender(path, "was captured and is in no state") for path in lost.select("path").collect()["path"]
            ]
    return faults


def _blocking(seen: Inspection, quarantined: list[Registration]) -> tuple[str, list[Registration]] | None:
    """Only what was quarantined after the active release, and has not been accepted, can block."""
    active = seen.active if quarantined else None
    before = Registry(seen.run.store, seen.collection, active.manifest.content).quarantine() if active else {}
    findings = ((row, row.quarantine_finding) for row in quarantined)
    new = [row for row, finding in findings if finding not in before and not seen.registry.approved(finding)]
    limits = seen.settings.gates
    if critical := [row for row in new if seen.settings.of_class(row.business_class).critical]:
        return f"{len(critical):,} of a critical class quarantined", critical
    if len(new) > limits.quarantine_count:
        total = seen.registry.objects(AT_SOURCE).select(pl.len()).collect().item()
        if len(new) > limits.quarantine_share * total:
            return f"{len(new):,} of {count(total, 'document')} newly quarantined", new
    return None


def _by_class(classes: Counter[str]) -> str:
    return f" ({', '.join(f'{name}: {n:,}' for name, n in sorted(classes.items()))})" if classes else ""


def _offenders(rows: list[Registration]) -> list[Offender]:
    """Without the cause, which may quote the file: verdicts outlive a purge, and the UI shows them to anyone."""
    problems = {"quarantined": "cannot be read or parsed", "hidden": "has access data that cannot be used"}
    return [
        Offender(row.path, problems[row.state] + (f" (revision {row.raw_digest[:8]})" if row.raw_digest else ""))
        for row in rows
    ]
