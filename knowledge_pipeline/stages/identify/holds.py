"""The one rule on access and status: they widen only by a deliberate act. Whatever else would widen them is held."""

from collections.abc import Callable
from copy import replace

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.records import Doubt, Hold, Registration
from knowledge_pipeline.stages.identify.describe import DEFAULT_ALLOW, SIDECAR, SIDECAR_PARTS, UNUSABLE_SIDECAR
from knowledge_pipeline.stages.identify.observed import Observed


def with_access(
    row: Registration, seen: Observed, doubts: list[Doubt], approved: Callable[[str], bool]
) -> tuple[Registration, Metadata]:
    """`row` still has its earlier access. Returns it with today's, and the metadata with the status that counts."""
    wanted, basis, metadata = seen.description.access, seen.description.basis, seen.description.metadata
    lost = [] if wanted.is_within(row.access) else _lost(row, seen)
    settled = [doubt for doubt in doubts if doubt.approved]
    doubts = [d for d in doubts if not d.approved and (d.validity or not wanted.is_within(d.limit))]
    # The row's number keeps an approval from covering the same accident on a later day.
    subject = "access:" + ids.digest(row.source_object_id, row.path, row.access_basis if lost else (), wanted)
    subject += "".join(f":{cause}" for cause in sorted({doubt.cause for doubt in doubts}))
    finding = row.hold.finding if row.hold and row.hold.finding.partition("@")[0] == subject else f"{subject}@{row.seq}"
    if not (lost or doubts) or approved(finding):
        settled += (replace(doubt, approved=True) for doubt in doubts)
        return replace(row, access=wanted, access_basis=basis, doubts=tuple(settled) or None, hold=None), metadata
    access, reasons = wanted, []
    if lost:
        # Without its rule it falls to the source's `allow`, and those who could read it must not lose it.
        bare = DEFAULT_ALLOW in basis and DEFAULT_ALLOW not in row.access_basis
        access = Access.of(row.access.allow, row.access.deny + wanted.deny) if bare else row.access.narrowed_to(wanted)
        reasons.append(f"its {' and '.join(lost)} no longer applies")
    for doubt in (doubt for doubt in doubts if not (lost and doubt.cause == "moved")):
        access = access.narrowed_to(doubt.limit)
        reasons.append(doubt.reason)
        if kept := doubt.validity:
            metadata = replace(metadata, status=kept.status, valid_from=kept.valid_from, valid_to=kept.valid_to)
    outcome = f", and it would be open to {wanted}" if access != wanted else ""
    hold = Hold("access", finding, "; ".join(dict.fromkeys(reasons)) + outcome)
    row = replace(row, access=access, access_basis=row.access_basis if lost else basis)
    return replace(row, doubts=(*settled, *doubts) or None, hold=hold), metadata


def _lost(row: Registration, seen: Observed) -> list[str]:
    """The rules and the parts of a sidecar that its access rested on, and that have stopped applying."""
    basis, has_sidecar = seen.description.basis, seen.snapshot.sidecar is not None
    lost = [part for part in row.access_basis if part not in (*basis, DEFAULT_ALLOW)]
    lost = [part for part in lost if not (part == UNUSABLE_SIDECAR and has_sidecar)]
    if (
        SIDECAR in row.access_basis
        and set(row.access_basis).isdisjoint(SIDECAR_PARTS.values())
        and not seen.names_readers
    ):
        lost += [SIDECAR] * (SIDECAR not in lost)  # a row from before the parts were told apart
    parts = [part for part in lost if part in SIDECAR_PARTS.values()]
    said_twice = [SIDECAR] if parts and has_sidecar else parts
    return [part for part in lost if part not in said_twice]
