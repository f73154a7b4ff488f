"""A bucket as a source, on a real S3 server."""

import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from knowledge_pipeline.model.errors import SourceError, UsageError
from knowledge_pipeline.operations.plan import INGEST
from knowledge_pipeline.sources.s3 import S3Source
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.store.s3 import S3Access
from tests.project import ALARMS, TRAVEL, changes, ingest
from tests.proxy import Answer, proxy_to
from tools.servers import s3_client

DENIED = Answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")


@pytest.fixture
def put(s3, bucket):
    def put(objects):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda key: s3.put_object(Bucket=bucket, Key=key, Body=objects[key].encode()), objects))

    return put


@pytest.fixture
def proxy(s3, bucket, monkeypatch):
    with proxy_to(s3.meta.endpoint_url) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.address)
        yield proxy


def listing(*keys, more=False):
    """An answer that the real server cannot be made to give, or not quickly."""
    rest = "<ETag>1</ETag><Size>1</Size><LastModified>2027-01-01T00:00:00Z</LastModified>"
    entries = "".join(f"<Contents><Key>{key}</Key>{rest}</Contents>" for key in keys)
    body = f"<R><IsTruncated>{str(more).lower()}</IsTruncated>{entries}</R>"
    return Answer(200, body.encode(), (("Date", "Fri, 01 Jan 2027 01:00:00 GMT"),))


def test_keys_become_paths_as_in_a_folder(s3, bucket, put):
    awkward = "장비 a+b%20.md"
    decomposed = unicodedata.normalize("NFD", awkward)
    put({f"docs/{decomposed}": "mac", "docs/folder/": "", "docs/.git/a/b": "x", "docs-old/a.md": "x", "docs/kp/t": "x"})
    source = S3Source(S3Access(s3), f"s3://{bucket}/docs", f"s3://{bucket}/docs/kp")
    found = {item.path: item for item in source.list().objects}
    assert {path: item.excluded for path, item in found.items()} == {awkward: None, ".git/": "a hidden folder"}
    assert source.read(found[awkward]) == b"mac"
    assert source.exists(awkward) and not source.exists("other.md") and not source.exists("folder")
    put({f"docs/{awkward}": "pc"})
    assert [source.read(item) for item in source.list().objects if not item.excluded] == [b"pc"]


def test_a_key_that_could_slip_past_a_rule_is_left_out(proxy, bucket):
    proxy.rule = lambda request: listing("/hr/a.md", "hr//a.md", "open/../hr/a.md", "./hr/a.md", "hr/a.md")
    found = S3Source(S3Access(), f"s3://{bucket}").list().objects
    assert (len(found), [item.path for item in found if not item.excluded]) == (5, ["hr/a.md"])


def test_a_store_inside_the_source_is_stepped_over_and_one_around_it_hides_nothing(proxy, bucket, put):
    put({"a.md": "x", "kp/blobs/1": "x", "kp/tables/2": "x", "kp2/b.md": "x", "z.md": "x"})
    proxy.rule = lambda request: None if "start-after" in request.path else listing("a.md", "kp/blobs/1", more=True)
    inside = S3Source(S3Access(), f"s3://{bucket}", f"s3://{bucket}/kp")
    assert [item.path for item in inside.list().objects] == ["a.md", "kp2/b.md", "z.md"]
    proxy.rule = lambda request: None
    assert len(S3Source(S3Access(), f"s3://{bucket}/kp2", f"s3://{bucket}").list().objects) == 1
    with pytest.raises(UsageError, match="both a source and the store"):
        S3Source(S3Access(), f"s3://{bucket}/kp/", f"s3://{bucket}/kp")


def test_a_missing_bucket_or_a_wrong_key_is_no_empty_source(s3, bucket):
    stranger = s3_client(s3.meta.endpoint_url, "stranger")
    for client, name, cause in ((s3, f"{bucket}-missing", "NoSuchBucket"), (stranger, bucket, "InvalidAccessKeyId")):
        source = S3Source(S3Access(client), f"s3://{name}/docs")
        with pytest.raises(SourceError, match=cause):
            source.list()
        with pytest.raises(SourceError, match=cause):
            source.exists("a.md")


def test_a_listing_that_fails_or_is_empty_and_an_unreadable_folder_delete_nothing(project, bucket, put, proxy):
    project.configure(uri=f"s3://{bucket}/docs")
    put({"docs/manuals/alarms.md": ALARMS, "docs/travel.md": TRAVEL})
    project.sync()

    def still_served():
        return project.paths("valve receipts") == {"manuals/alarms.md", "travel.md"}

    proxy.rule = lambda request: DENIED
    assert "deleted" not in changes(project.sync(errors=True))
    assert "AccessDenied" in project.status().sources["docs"].problem and still_served()

    proxy.rule = lambda request: listing() if "list-type" in request.path else None
    assert "deleted" not in changes(project.sync())
    assert still_served()

    put({"docs/manuals/alarms.md": ALARMS + "\nMore.\n"})
    proxy.rule = lambda request: DENIED if "/manuals/" in request.path else None
    assert "deleted" not in changes(project.sync())
    assert ["AccessDenied" in finding.reason for finding in project.status().quarantined] == [True]
    assert still_served()


def test_one_source_of_two_is_run_and_a_narrowed_pattern_excludes(project, bucket, put, proxy):
    other = f'[sources.other]\ncollection = "main"\nuri = "s3://{bucket}/other"\nallow = ["everyone"]'
    project.configure(uri=f"s3://{bucket}/docs", more=other)
    put({"docs/alarms.md": ALARMS, "docs/menu.txt": "The canteen serves noodles.", "other/travel.md": TRAVEL})
    project.sync()
    project.configure(uri=f"s3://{bucket}/docs", source='include = ["*.md"]', more=other)
    before = project.run().store.registry("other").head()
    proxy.requests.clear()
    ingest(project.run(), "docs")
    assert [request.path for request in proxy.requests if "prefix=docs" not in request.path] == []
    project.sync()
    assert project.run().store.registry("other").head() == before
    assert project.paths("valve noodles receipts") == {"alarms.md", "travel.md"}
    assert sum(project.status().sources["docs"].excluded.values()) == 1
    assert states(project) == {"live": 1, "excluded": 1}


def states(project):
    return Counter(row.state for row in project.run().store.registry("docs").current())


def test_every_page_is_read_and_a_scan_that_breaks_deletes_nothing(project, s3, bucket, put, proxy):
    def identify():
        run = project.run()
        capture(run, "docs")
        for stage in INGEST[:2]:
            stage.run(run, "docs")
        return states(project)

    project.configure(uri=f"s3://{bucket}/docs")
    put({f"docs/{n:04}.txt": f"Note {n}." for n in range(1005)})
    assert identify() == {"live": 1005}
    s3.delete_object(Bucket=bucket, Key="docs/0000.txt")
    proxy.rule = lambda request: DENIED if "continuation-token" in request.path else None
    assert identify() == {"live": 1005}
    assert "AccessDenied" in project.status().sources["docs"].problem
    proxy.rule = lambda request: None
    assert identify() == {"live": 1004, "deleted": 1}
