"""One file of a scan, with all that is known of it before it is identified."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.records import Registration, Snapshot
from knowledge_pipeline.sources.exclusions import is_unusable
from knowledge_pipeline.stages.identify.describe import Description, describe
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


class Parse(NamedTuple):
    """A canonical document without its elements."""

    parse_key: str
    text_digest: str
    title: str
    first_heading: str
    tags: list[str]
    language: str
    characters: int


class Observed(NamedTuple):
    snapshot: Snapshot
    description: Description
    parse: Parse | None
    failure: str | None  # why there is no parse
    must_be_told: bool  # if it cannot be read: it is of a critical class, or may overtake another file

    @property
    def path(self) -> str:
        return self.snapshot.path

    @property
    def title(self) -> str | None:
        own = self.parse and (self.parse.title or self.parse.first_heading)
        return self.description.metadata.title or own or None

    @property
    def names_readers(self) -> bool:
        """Whether an event, or a sidecar that is its alone, gives its `allow`."""
        return "allow" in self.description.given and not (self.snapshot.signs and self.snapshot.signs.shares_sidecar)

    @property
    def names_validity(self) -> bool:
        return bool(self.description.business_id or self.description.given & {"status", "valid_from", "valid_to"})


def observe(
    run: Run, source: str, snapshots: list[Snapshot], known: Mapping[str, Registration], rejected: Set[str]
) -> list[Observed]:
    """The files among the snapshots that are documents, or were. `rejected` are parse keys."""
    store, tenant, settings = run.store, run.settings.tenant_of(source), run.settings.sources[source]
    present = [row for row in snapshots if row.state in ("present", "unreadable")]
    keys = {row.path: key for row in present if (key := row.parse_key(tenant))}
    wanted = set(keys.values())
    summaries = store.canonical[tenant].having(wanted.difference(rejected)).select(Parse._fields).collect()
    parses = {values[0]: Parse(*values) for values in summaries.iter_rows()}
    failures = {
        failure.parse_key: f"{failure.message[:1].upper()}{failure.message[1:]}. {failure.next_action}"
        for failure in store.quarantine[tenant].current(among("parse_key", wanted))
    }
    unusable = [row for row in snapshots if row.state == "excluded" and row.source_revision is not None]
    observed = []
    for row in (*present, *(row for row in unusable if is_unusable(row.reason))):
        key = keys.get(row.path, "")
        parse, failure = parses.get(key), failures.get(key) if key else f"At the source, {row.reason}."
        if not (parse or failure):  # the parser has changed, and its new mark will bring this back
            continue
        description = describe(settings, row, run.settings.timezone)
        critical = run.settings.collections[settings.collection].of_class(description.metadata.business_class).critical
        must_be_told = critical or bool(description.business_id)
        if row.state == "excluded":
            failure = f"It is {row.reason}."
            if not (must_be_told or ((old := known.get(row.path)) and old.at_source and old.version)):
                continue
        elif parse and critical and parse.text_digest == ids.NO_TEXT:
            parse, failure = None, "It has no text. Put the document back at its source, or delete the file."
        observed.append(Observed(row, description, parse, failure, must_be_told))
    return observed
