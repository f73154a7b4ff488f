"""A source that consists of events alone. Their subject is the system's own id of an object."""

import os
from collections import defaultdict
from copy import replace
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import PipelineError, SourceError
from knowledge_pipeline.model.events import Facts
from knowledge_pipeline.model.metadata import SIDECAR_SUFFIX, read_json
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.inbox.envelope import inline_content, unwrap
from knowledge_pipeline.sources.inbox.facts import described, last_time, value_of
from knowledge_pipeline.sources.inbox.stream import Content, Streamed
from knowledge_pipeline.sources.places import in_bucket, is_own_key, open_place, own_files
from knowledge_pipeline.store.s3 import reporting


class EventSource(Streamed):
    def list(self) -> Listing:
        return self._listed(self.stream.known())

    def list_changes(self) -> tuple[Listing, set[str]] | None:
        stream = self.stream
        if stream.has_path_ending(SIDECAR_SUFFIX):  # a file must be listed with its sidecar
            return None
        claims = {
            (stream.path_of(subject, state), subject)
            for subject, facts in stream.changed.items()
            for state in (facts, stream.before(subject))
            if value_of(state, "content")
        }
        paths = {path for path, _ in claims}
        known = {s: facts for s, facts in stream.known(paths).items() if stream.path_of(s, facts) in paths}
        claims |= {(stream.path_of(subject, facts), subject) for subject, facts in known.items()}
        return self._listed(known), paths | {_beside(path, subject) for path, subject in claims}

    def exists(self, path: str) -> bool:
        return False

    def read(self, item: SourceObject) -> bytes:
        """Bytes that were captured once come from the store, so the sender may clear its files away."""
        content = msgspec.json.decode(item.key, type=Content)
        if digest := self._captured.get(content.revision):
            try:
                return self._store.blob(self._store.settings.tenant_of(self._name), digest)
            except PipelineError:
                pass  # the sender may still have them
        data = self._referenced(content.ref) if content.ref else self._inline(content)
        if content.sha256 and ids.bytes_digest(data) != content.sha256:
            raise SourceError("its content does not have the `sha256` that its event gives")
        return data

    def _listed(self, known: dict[str, Facts]) -> Listing:
        claims = defaultdict(set)
        for subject, facts in known.items():
            if value_of(facts, "live") and value_of(facts, "content"):
                claims[self.stream.path_of(subject, facts)].add((facts.get("path", facts["content"]).order, subject))
        objects = []
        for path, claimants in claims.items():
            *earlier, (_, subject) = sorted(claimants)
            objects.append(_object(path, subject, known[subject]))
            for _, other in earlier:
                item = _object(_beside(path, other), other, known[other])
                objects.append(replace(item, excluded="another object has taken its path"))
        deleted = {
            self.stream.path_of(subject, self.stream.before(subject))
            for subject, facts in self.stream.changed.items()
            if value_of(facts, "live") is False
        }
        return self._listing(objects, deleted)

    @cached_property
    def _captured(self) -> dict[str, str]:
        rows = self._store.snapshots[self._store.place_of(self._name)].scan().filter(state="present")
        return dict(rows.select(pl.col("source_revision").str.split("+").list.first(), "raw_digest").collect().rows())

    def _inline(self, content: Content) -> bytes:
        assert content.position
        file = self.stream.files.get(content.position.file)
        if not (line := file and self.stream.mailbox.line_at(file, content.position)):
            raise SourceError(f"its content was in {content.position.file}, which has left the inbox. Send it again")
        return inline_content(list(unwrap(read_json(line)))[content.index]["data"]) or b""

    def _referenced(self, ref: str) -> bytes:
        if not (root := self._settings.content):
            raise SourceError("its event gives a `ref`, and the source has no `content`")
        key, size = self._locate(root, ref.replace("\\", "/").removeprefix("./"))
        if size > (limit := self._store.settings.parsing.max_file_mb) << 20:
            raise SourceError(f"it is larger than {limit} MB, the `max_file_mb` of [parsing]")
        return open_place(self._store, root).read(SourceObject(path=ref, key=key, revision="", size=size))

    def _locate(self, root: str, ref: str) -> tuple[str, int]:
        settings = self._store.settings
        outside = SourceError(f"its `ref` {ref} leads out of the source's `content`")
        if place := in_bucket(root):
            key = place.prefix + ref
            if is_own_key(settings, place.bucket, key):
                raise outside
            with reporting(f"its `ref` {ref} cannot be read", SourceError):
                return key, self._store.s3.client.head_object(Bucket=place.bucket, Key=key)["ContentLength"]
        folder = settings.resolve(root)
        file = Path(os.path.realpath(folder / ref))
        inside = [own for own in own_files(settings) if own.is_relative_to(folder)]
        if not file.is_relative_to(folder) or any(map(file.is_relative_to, inside)):
            raise outside
        try:
            if file.is_file():
                return str(file), file.stat().st_size
        except OSError as error:
            raise SourceError(f"its `ref` {ref} cannot be read: {error.strerror}") from None
        raise SourceError(f"its `ref` {ref} is no file in {folder}")


def _beside(path: str, subject: str) -> str:
    return f"{path} ({subject})"


def _object(path: str, subject: str, facts: Facts) -> SourceObject:
    content = facts["content"]
    return SourceObject(
        path=path,
        key=msgspec.json.encode(content.value).decode(),
        revision=content.value["revision"],
        size=content.value.get("size", 0),
        modified_at=content.time,
        event_time=last_time(facts),
        native_id=subject,
        **described(facts),
    )
