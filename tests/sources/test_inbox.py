"""The event inbox, on its own and beside files."""

import base64
import json
import os
import shutil
import unicodedata
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.parse import quote_plus

import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.sources.inbox import forget, set_aside, submit
from knowledge_pipeline.sources.inbox.stream import Stream
from tests.registered import Registered, event, prose


@pytest.fixture
def wiki(tmp_path):
    project = Registered(tmp_path / "project")
    project.configure(uri="inbox:inbox", source='content = "docs"')
    return project


@pytest.fixture
def beside(tmp_path):
    project = Registered(tmp_path / "project")
    project.configure(source='inbox = "inbox"')
    project.send()
    return project


def page(name, sequence, **data):
    return event("upsert", name, sequence, **{"text": prose(name), **data})


def line(given):
    return json.dumps(given).encode() + b"\n"


def open_faults(project):
    return [row.reason for row in set_aside(project.run().store, "docs")]


def test_every_kind_of_event_works_after_the_inbox_was_cleared(wiki):
    wiki.send({**event("upsert", 7, 1, path="/Draft/a.md", text=prose(0), tags=["x"]), "time": "2026-07-15T10:00:00Z"})
    wiki.identify()
    first = wiki.objects()["Draft/a.md"]
    assert first.event_time == datetime(2026, 7, 15, 10, tzinfo=UTC)
    (wiki.root / "inbox/events.jsonl").unlink()

    wiki.send(event("move", 7, 2, path="a.md"), event("access", 7, 3, allow=["group:hr"]))
    wiki.send(event("metadata", 7, "4", title="Rules", tags=None))
    assert wiki.identify() == {"a.md": "renamed"}
    entry = wiki.served()["a.md"]
    assert (entry.access.allow, entry.version.metadata.title, entry.version.metadata.tags) == (
        ("group:hr",),
        "Rules",
        (),
    )

    wiki.send(event("delete", 7, 5))
    assert wiki.identify() == {"a.md": "deleted"}  # all of the source, and not held: the source said so
    wiki.send(event("restore", 7, 6))
    assert wiki.identify() == {"a.md": "added"}
    assert wiki.served()["a.md"].version.document_version_id == first.version.document_version_id
    wiki.send(event("upsert", 7, 7, text="New text."))
    wiki.identify()
    assert (wiki.readable(), wiki.readable("group:hr")) == (set(), {"a.md"})


def test_an_upsert_that_a_delete_has_overtaken_stays_deleted(wiki):
    wiki.send(event("delete", "a.md", 2))
    wiki.identify()
    wiki.send(page("a.md", 1), page("b.md", 1))
    assert wiki.identify() == {"b.md": "added"}
    assert wiki.identify(full=True) == {}


def test_the_stream_may_arrive_before_the_snapshot_that_it_follows(wiki):
    wiki.send(event("access", "a.md", 101, allow=["group:hr"]), event("delete", "b.md", 102), file="stream.jsonl")
    wiki.send(page("c.md", 103, text="Newer."), file="stream.jsonl")
    wiki.identify()
    wiki.send(*(page(f"{name}.md", 100, allow=["everyone"]) for name in "abcd"), file="snapshot.jsonl")
    wiki.identify()
    assert (wiki.readable(), wiki.readable("group:hr")) == ({"c.md", "d.md"}, {"a.md", "c.md", "d.md"})
    assert wiki.bytes_of("c.md") == b"Newer."


def test_malformed_events_are_set_aside_once_and_block_no_other(wiki):
    faults = {
        "not JSON": b"{oops\n",
        "not UTF-8": b'{"a": "\xff"}\n',
        "JSON object": b"17\n",
        "twice": b'{"id": 1, "id": 2}\n',
        "`specversion`": {"hello": 1},
        "Did you mean 'upsert'": event("upsret", "x.md", 1),
        "`sequence`": page("x.md", "soon"),
        "`subject`": event("delete", "\ud800.md", 1),
        "exactly one of": event("upsert", "x.md", 1),
        "inside the source": page("x.md", 1, path="public/../hr/x.md"),
        "`base64`": event("upsert", "x.md", 1, base64="%%%"),
        "relative": event("upsert", "x.md", 1, ref="/x.md"),
        "not a date": {**page("x.md", 1), "time": "yesterday"},
        "S3 notification": {"Records": [{"s3": {}}]},
    }
    wiki.send(page("a.md", 1), *faults.values(), b"\r\n", page("b.md", 2))
    assert wiki.identify() == {"a.md": "added", "b.md": "added"}
    wiki.send(*faults.values(), file="again.jsonl")
    wiki.identify()
    for wanted, reason in zip(faults, open_faults(wiki), strict=True):
        assert wanted in reason
    assert not wiki.scan().pending


RESTRICTION = event("access", "a.md", 5, allow=["group:hr"])


@pytest.mark.parametrize(
    "broken",
    [
        {**RESTRICTION, "data": {"alow": ["group:hr"]}},
        {**RESTRICTION, "sequence": None},
        {**RESTRICTION, "type": "upsert", "data": {"text": "Secret."}, "allow": ["group:hr"], "specversion": 1},
        line(RESTRICTION)[:-9] + b"\n",
    ],
)
def test_a_malformed_restriction_hides_the_document_until_it_is_corrected(wiki, broken):
    first = page("a.md", 1, allow=["everyone"])
    wiki.send(first)
    wiki.identify()
    wiki.send(broken, first, event("metadata", "a.md", 6, title="No word on access"))
    wiki.identify()
    assert wiki.readable("group:hr") == set()
    assert "line 2 of events.jsonl" in wiki.objects()["a.md"].reason
    wiki.send(RESTRICTION, broken)
    wiki.identify()
    assert (wiki.readable(), wiki.readable("group:hr"), open_faults(wiki)) == (set(), {"a.md"}, [])


def test_a_restriction_outside_data_is_not_passed_over(wiki):
    wiki.send({**page("a.md", 1), "allow": ["group:hr"]})
    wiki.identify()
    assert wiki.readable() == set()
    assert "belongs in `data`" in open_faults(wiki)[0]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_correction_under_the_same_id_need_not_speak_of_access(wiki, at_once):
    mistyped = page("a.md", 1, titel="Rules")
    wiki.send(mistyped)
    if not at_once:
        wiki.identify()
    wiki.send({**page("a.md", 2, title="Rules"), "id": mistyped["id"]})
    wiki.identify()
    assert (wiki.readable(), open_faults(wiki)) == ({"a.md"}, [])


def test_a_malformed_event_that_takes_nothing_away_hides_nothing(wiki):
    wiki.send(page("a.md", 1), event("metadata", "a.md", 2, tags=[{}]))
    wiki.identify()
    assert (wiki.readable(), len(open_faults(wiki))) == ({"a.md"}, 1)


@pytest.mark.parametrize("abandoned", [False, True])
def test_a_half_written_line_is_read_when_its_end_comes(wiki, abandoned):
    whole = line(page("b.md", 2))
    wiki.send(page("a.md", 1), whole[:60])
    if abandoned:
        os.utime(wiki.root / "inbox/events.jsonl", (1e9, 1e9))
    assert wiki.identify() == {"a.md": "added"}
    assert (len(open_faults(wiki)), wiki.scan().pending) == (abandoned, False)
    wiki.send(whole[60:-1])
    assert wiki.identify() == {"b.md": "added"}
    wiki.send(b"\n", page("c.md", 3))
    assert (wiki.identify(), open_faults(wiki)) == ({"c.md": "added"}, [])


def test_files_as_other_programs_write_them(wiki):
    wiki.send(json.dumps([page("a.md", 1), page("b.md", 2)], indent=2).encode(), file="batch.json")
    wiki.send(b"\xef\xbb\xbf" + line(page("c.md", 3))[:-1] + b"\r\n", file="bom.jsonl")
    wiki.send(json.dumps(page("한글.md", 4, text="점검"), ensure_ascii=False).encode("utf-16"), file="wide.jsonl")
    wiki.send(page("later.md", 5), file="next.jsonl.tmp")
    wiki.send(*(line(page(f"{name}.md", 5.0))[:-1] + b"\r" for name in "xy"), file="cr.jsonl")
    wiki.send(b"{oops\n", page("z.md", 5), file="lines.json")
    assert set(wiki.identify()) == {"a.md", "b.md", "c.md", "한글.md", "x.md", "y.md", "z.md"}
    assert (wiki.bytes_of("한글.md").decode(), wiki.scan().pending) == ("점검", False)
    (wiki.root / "inbox/bom.jsonl").write_bytes(line(page("d.md", 6)) + line(page("e.md", 7)))
    assert set(wiki.identify()) == {"d.md", "e.md"}


def test_work_follows_the_new_events(wiki):
    wiki.send(*(page(f"{n}.md", n) for n in range(30)))
    wiki.identify()
    wiki.send(page("3.md", 50, text="Edited."))
    with patch.object(Stream, "_read", autospec=True, side_effect=Stream._read) as read:
        assert [item.path for item in wiki.scan().listing.objects] == ["3.md"]
    assert read.call_count == 1
    assert wiki.identify() == {"3.md": "changed"}
    wiki.configure(uri="inbox:inbox", source='exclude = ["7.md"]')
    assert wiki.identify() == {"7.md": "noted"}


def test_a_run_that_dies_before_it_records_the_events_loses_none(wiki):
    wiki.send(page("a.md", 1), page("b.md", 2))
    wiki.identify()
    wiki.send(event("delete", "a.md", 3), page("c.md", 4))
    with patch.object(Stream, "acknowledge", side_effect=OSError), pytest.raises(OSError):
        wiki.identify()
    assert wiki.identify() == {"a.md": "deleted", "c.md": "added"}
    assert [row.outcome for row in wiki.events()] == ["applied"] * 4


def test_content_by_reference_stays_inside_its_root(wiki):
    wiki.write("blobs/1", "By reference.")
    (wiki.root / "outside.md").write_text("Outside.")
    (wiki.docs / "link").symlink_to(wiki.root / "outside.md")
    wiki.send(
        event("upsert", "a.md", 1, ref="blobs/1"),
        event("upsert", "b.md", 2, base64=base64.b64encode("점검 주기".encode("utf-16")).decode()),
        event("upsert", "link.md", 3, ref="link"),
        event("upsert", "up.md", 4, ref="../outside.md"),
        event("upsert", "wrong.md", 5, ref="blobs/1", sha256="0" * 64),
        event("upsert", "soon.md", 6, ref="blobs/2"),
    )
    wiki.identify()
    assert wiki.readable() == {"a.md", "b.md"}
    assert "leads out of" in wiki.objects()["link.md"].reason
    assert "sha256" in wiki.objects()["wrong.md"].reason
    wiki.write("blobs/2", "It came after its event.")
    wiki.identify(now=datetime.now(UTC) + timedelta(minutes=2))
    assert wiki.readable() == {"a.md", "b.md", "soon.md"}


def test_two_objects_at_one_path_are_told_apart_by_their_ids(wiki):
    wiki.send(page("one", 1, path="a.md"), page("two", 2, path="b.md"))
    wiki.identify()
    ids = wiki.ids()
    wiki.send(event("move", "one", 3, path="b.md"))
    wiki.identify()
    assert wiki.ids() == {"b.md": ids["a.md"]}
    assert wiki.snapshots()["b.md (two)"].reason == "another object has taken its path"
    wiki.send(event("move", "two", 4, path="a.md"))
    wiki.identify()
    assert wiki.ids() == {"a.md": ids["b.md"], "b.md": ids["a.md"]}
    assert wiki.snapshots()["b.md (two)"].state == "absent"


def test_a_sidecar_that_was_sent_as_an_object_applies_to_a_later_file(wiki):
    wiki.send(page("a.md.metadata.json", 1, text='{"allow": ["group:hr"]}'))
    wiki.identify()
    wiki.send(page("a.md", 2))
    wiki.identify()
    assert (wiki.readable(), wiki.readable("group:hr")) == (set(), {"a.md"})


def test_submit_takes_all_or_nothing(wiki):
    store = wiki.run().store
    with pytest.raises(UsageError, match=r"Event 2 is malformed.*'allow'"):
        submit(store, "docs", [page("a.md", 1), page("b.md", 2, alow=[])])
    with pytest.raises(UsageError, match="Did you mean 'docs'"):
        submit(store, "doc", [])
    assert not (wiki.root / "inbox").exists()
    submit(store, "docs", [page("a.md", 1), page("b.md", 2)])
    assert set(wiki.identify()) == {"a.md", "b.md"}
    wiki.configure()
    with pytest.raises(UsageError, match="takes no events"):
        submit(wiki.run().store, "docs", [page("a.md", 1)])


def test_forgetting_erases_titles_and_still_stops_late_events(wiki):
    wiki.send(page("a.md", 1, title="Zirconium"), event("access", "a.md", 5, allow=["group:hr"]))
    wiki.identify()
    forget(wiki.run().store.events["default", "docs"], wiki.objects().values())
    wiki.send(event("access", "a.md", 4, allow=["everyone"]))
    wiki.identify()
    assert "Zirconium" not in repr(wiki.events())
    assert (wiki.readable(), wiki.readable("group:hr")) == (set(), {"a.md"})


def test_access_by_event_follows_a_move_even_if_it_comes_late(beside):
    beside.write("a.md", prose(0))
    beside.send(event("access", "a.md", 1, allow=["group:hr"]))
    beside.identify()
    document_id = beside.ids()["a.md"]
    beside.remove("a.md")
    beside.write("b.md", prose(1))
    beside.send(event("move", "a.md", 3, path="b.md"))
    assert beside.identify() == {"b.md": "renamed"}
    assert (beside.ids(), beside.objects()["b.md"].hold, beside.readable()) == ({"b.md": document_id}, None, set())
    beside.send(event("access", "a.md", 2, deny=["user:kim"]))
    beside.identify()
    assert (beside.readable("group:hr"), beside.readable("group:hr", "user:kim")) == ({"b.md"}, set())

    beside.move("b.md", "c.md")  # with no event
    beside.identify()
    assert (beside.objects()["c.md"].hold.kind, beside.readable()) == ("access", set())


def test_an_event_cannot_open_what_a_sidecar_closes(beside):
    beside.write("a.md", prose(0))
    beside.sidecar("a.md", allow=["group:hr"], status="draft", owner="kim")
    beside.send(event("metadata", "a.md", 1, allow=["everyone"], status="approved"))
    beside.identify()
    assert (beside.readable(), beside.served()["a.md"].version.metadata.owner) == (set(), "kim")


def test_a_delete_event_confirms_an_absence_and_never_outranks_the_file(beside):
    for name in "ab":
        beside.write(f"{name}.md", prose(name))
    beside.send(event("delete", "a.md", 1))
    assert set(beside.identify()) == {"a.md", "b.md"}
    shutil.rmtree(beside.docs)
    beside.docs.mkdir()
    beside.identify()
    assert beside.readable() == {"a.md", "b.md"}
    beside.send(event("delete", "b.md", 2))
    assert beside.identify() == {"b.md": "deleted"}


def notification(bucket, key, name="ObjectCreated:Put"):
    about = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, safe="/"), "sequencer": "0A1B"}}
    return {"Records": [{"eventSource": "aws:s3", "eventName": name, "eventTime": "2026-07-15T10:00:00Z", "s3": about}]}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_key_seen_by_listing_and_by_event_is_one_document(tmp_path, s3, bucket, form):
    project, path = Registered(tmp_path), "규정/휴가 안내+100%25.md"
    project.configure(uri=f"s3://{bucket}", source=f'inbox = "s3://{bucket}/inbox"\nlist_every_minutes = 60')
    store, key = project.run().store, unicodedata.normalize(form, path)

    def put(key, text, told=True):
        s3.put_object(Bucket=bucket, Key=key, Body=text.encode())
        if told:
            submit(store, "docs", [{"Type": "Notification", "Message": json.dumps(notification(bucket, key))}])

    put("folder/", "")
    put(key, prose(0))
    submit(store, "docs", [{"Service": "Amazon S3", "Event": "s3:TestEvent"}])
    assert project.identify() == {path: "added"}
    assert (list(project.snapshots()), project.objects()[path].event_time.year) == ([path], 2026)

    put(key, prose(0) + "Edited.")
    put("other/untold.md", prose(1), told=False)
    assert project.identify() == {path: "changed"}
    assert project.identify(now=datetime.now(UTC) + timedelta(hours=2)) == {"other/untold.md": "added"}
    s3.delete_object(Bucket=bucket, Key=key)
    submit(store, "docs", [notification(bucket, key, "ObjectRemoved:Delete")])
    assert project.identify() == {path: "deleted"}
    assert not open_faults(project)


def test_an_inbox_and_its_content_on_s3(tmp_path, s3, bucket):
    project = Registered(tmp_path)
    project.configure(uri=f"inbox:s3://{bucket}/inbox", source=f'content = "s3://{bucket}"')
    s3.put_object(Bucket=bucket, Key="files/1", Body=b"By reference.")
    events = [page("a.md", 1), event("upsert", "b.md", 2, ref="files/1"), event("upsert", "c.md", 3, ref="inbox/x")]
    submit(project.run().store, "docs", events)
    project.identify()
    assert (project.readable(), project.bytes_of("b.md")) == ({"a.md", "b.md"}, b"By reference.")
    assert "leads out of" in project.objects()["c.md"].reason
