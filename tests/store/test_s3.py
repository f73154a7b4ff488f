"""The store on a real S3 server."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.lease import Lease
from knowledge_pipeline.store.objects import LocalObjects
from knowledge_pipeline.store.s3 import Location, S3Access
from knowledge_pipeline.store.s3_objects import S3Objects
from knowledge_pipeline.store.table import Table
from tests.project import Project
from tests.proxy import Answer, proxy_to
from tools.servers import KEY, READER_KEY, s3_client


@pytest.fixture
def proxy(s3):
    with proxy_to(s3.meta.endpoint_url) as proxy:
        yield proxy


def objects_of(client, bucket):
    return S3Objects(S3Access(client), f"s3://{bucket}/store")


def table(client, bucket):
    return Table(objects_of(client, bucket), "t", Embedding, partition_by=("tenant",), key=("input_digest",))


def vectors(*keys, size=1):
    return [Embedding(input_digest=key, vector=random.Random(key).randbytes(size)) for key in keys]


def lease(client, bucket, seconds=30):
    return Lease(S3Access(client), Location(bucket, ""), "lock", seconds)


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_objects_behave_alike_on_disk_and_on_s3(kind, s3, bucket, tmp_path):
    objects = LocalObjects(tmp_path) if kind == "disk" else objects_of(s3, bucket)
    assert (objects.read("a/1"), objects.exists("a/1"), list(objects.keys("a"))) == (None, False, [])
    for key, data in [("a/1", b"first"), ("a/1", b"second"), ("a/empty", b""), ("ab/2", b"x")]:
        objects.create(key, data)
    assert (objects.read("a/1"), objects.read("a/empty")) == (b"first", b"")
    assert objects.exists("a/1") and objects.exists("a/empty")
    assert sorted(objects.keys("a")) == ["a/1", "a/empty"]
    for key in ("a/1", "a/new"):
        objects.put(key, b"mended")
        assert objects.read(key) == b"mended"
    objects.delete("a/1")
    objects.delete("a/1")
    assert not objects.exists("a/1")


def test_a_thread_can_go_on_reading_after_the_main_thread_has_returned(s3, bucket, monkeypatch):
    (objects := objects_of(s3, bucket)).create("a", b"x")
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    assert objects.each_exists(["a", "b"]) == [True, False]


def test_writers_that_race_lose_and_repeat_no_row(s3, bucket):
    def write(writer):
        own = table(s3, bucket)["a"]
        return sum(own.append(vectors(f"shared{n}", f"own{writer}-{n}")) for n in range(4))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 20
    rows = table(s3, bucket)["a"].current()
    assert len(rows) == len({row.input_digest for row in rows}) == 20


def test_a_given_client_decides_where_tables_go_and_small_files_are_fetched_once(proxy, bucket):
    rows = table(s3_client(proxy.address), bucket)["a"]  # the environment names the server itself
    rows.append(vectors("small"))
    rows.append(vectors("large", size=2 << 20))
    assert any(request.method == "PUT" and ".parquet" in request.path for request in proxy.requests)
    assert [len(row.vector) for row in rows.current()] == [1, 2 << 20]
    proxy.requests.clear()
    again = table(s3_client(proxy.address), bucket)["a"]
    assert [row.input_digest for row in again.current()] == ["small", "large"]
    assert len({request.path for request in proxy.requests if ".parquet" in request.path}) == 1


def test_an_open_table_follows_renewed_credentials(proxy, bucket):
    client = s3_client(proxy.address, READER_KEY)
    table(s3_client(proxy.address), bucket)["a"].append(vectors("one"))
    rows = table(client, bucket)["a"]
    with pytest.raises(PipelineError, match=r"cannot be used.*(403|AccessDenied)"):
        rows.append(vectors("two"))
    client._get_credentials().access_key = KEY
    assert rows.append(vectors("two")) == 1


@pytest.mark.parametrize(
    ("key", "suffix", "cause"), [(KEY, "-missing", "NoSuchBucket"), ("stranger", "", "InvalidAccessKeyId")]
)
def test_a_missing_bucket_or_a_wrong_key_is_no_empty_store(s3, bucket, tmp_path, key, suffix, cause):
    client, name = s3_client(s3.meta.endpoint_url, key), bucket + suffix
    settings = load_settings(Project(tmp_path, store=f"s3://{name}/store").config)
    for attempt in (
        lambda: Store(settings, S3Access(client)),
        lambda: objects_of(client, name).exists("key"),
        lambda: table(client, name).version(),
    ):
        with pytest.raises(PipelineError, match=cause):
            attempt()


@pytest.mark.parametrize("store", ["gs://bucket", "s3://", "s3://key:hunter2@bucket", "s3://b/a b", "s3://b/../c"])
def test_a_bad_address_is_refused(tmp_path, store):
    with pytest.raises(UsageError, match="s3://bucket/prefix") as error:
        Project(tmp_path, store=store).run()
    assert "hunter2" not in str(error.value)


def test_a_lease_admits_one_at_a_time(s3, bucket):
    def count(_):
        with lease(s3, bucket):
            seen = len(done)
            time.sleep(0.01)
            done.append(seen)

    done = []
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(18)))
    assert done == list(range(18))


def test_a_lease_is_kept_while_it_is_renewed_and_taken_once_it_is_not(s3, bucket, proxy):
    def take():
        with lease(s3, bucket, seconds=2):
            return True

    with ThreadPoolExecutor() as pool:
        held = lease(s3_client(proxy.address), bucket, seconds=2).__enter__()
        waiting = pool.submit(take)
        time.sleep(4)
        assert not waiting.done()
        proxy.rule = lambda request: Answer(403)
        assert waiting.result()
    proxy.rule = lambda request: None
    with pytest.raises(PipelineError, match="another process took it"):
        held.__exit__(None)


def test_a_lease_whose_answer_is_lost_is_still_held(s3, bucket, proxy):
    lost = [Answer(500)]
    proxy.rule = lambda request: proxy.forward(request) and lost.pop() if lost and request.method == "PUT" else None
    with lease(s3_client(proxy.address), bucket, seconds=3600):
        assert not lost
    assert s3.get_object(Bucket=bucket, Key="lock")["Body"].read() == b"free"


def test_a_server_that_ignores_conditions_is_refused_every_time(bucket, proxy):
    proxy.rule = lambda request: Answer(200, headers=(("ETag", '"1"'),)) if request.method == "PUT" else None
    for _ in range(2):
        with pytest.raises(UsageError, match="ignores conditional writes"), lease(s3_client(proxy.address), bucket):
            pass


def test_a_write_that_meets_another_is_tried_again_after_a_pause_and_not_for_ever(bucket, proxy, monkeypatch):
    conflict = Answer(409, b"<Error><Code>ConditionalRequestConflict</Code><Message>In conflict</Message></Error>")
    objects, conflicts, pauses = objects_of(s3_client(proxy.address), bucket), [conflict] * 2, []
    monkeypatch.setattr("knowledge_pipeline.store.s3.time", SimpleNamespace(sleep=pauses.append))
    proxy.rule = lambda request: conflicts.pop() if conflicts else None
    objects.create("a", b"x")
    assert (objects.read("a"), len(pauses)) == (b"x", 2) and all(pauses)
    conflicts += [conflict] * 20
    with pytest.raises(PipelineError, match=r"store/b cannot be written.*Other writers"):
        objects.create("b", b"x")
