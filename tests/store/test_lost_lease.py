"""A holder that may have lost its lock on S3 writes nothing more."""

import time
from contextlib import suppress
from functools import partial

import pytest

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.store import lease, s3_objects
from knowledge_pipeline.store.s3 import S3Access
from knowledge_pipeline.store.table import Table
from tests.proxy import Answer, proxy_to
from tools.servers import s3_client

SECONDS = 1.5


@pytest.fixture
def proxy(s3):
    with proxy_to(s3.meta.endpoint_url) as proxy:
        yield proxy


@pytest.fixture
def objects(proxy, bucket, monkeypatch):
    monkeypatch.setattr(s3_objects, "Lease", partial(lease.Lease, seconds=SECONDS))
    return s3_objects.S3Objects(S3Access(s3_client(proxy.address)), f"s3://{bucket}/store")


def table(objects, name="t"):
    return Table(objects, name, Embedding, partition_by=("tenant",), key=("input_digest",))


def row(key):
    return [Embedding(input_digest=key, vector=b"v")]


def refuse_renewals(request):
    return Answer(403) if "/locks/" in request.path else None


def writes(proxy):
    return [r.path for r in proxy.requests if r.method not in ("GET", "HEAD") and "/locks/" not in r.path]


@pytest.mark.parametrize("fault", ["taken", "not renewed"])
def test_every_write_stops(objects, proxy, s3, bucket, fault):
    rows = table(objects)
    for key in ("one", "two"):
        rows["a"].append(row(key))
    with suppress(PipelineError), objects.lock("sync"):
        if fault == "taken":
            s3.put_object(Bucket=bucket, Key="store/locks/sync", Body=b"another holder")
        else:
            proxy.rule = refuse_renewals
        time.sleep(SECONDS)
        proxy.requests.clear()
        for write in (
            lambda: rows["a"].append(row("three")),
            lambda: table(objects, "new")["a"].append(row("one")),
            lambda: rows.compact(force=True),
            lambda: rows["a"].erase(input_digest=["one"]),
            lambda: objects.create("key", b"x"),
            lambda: objects.put("key", b"x"),
            lambda: objects.delete("key"),
        ):
            with pytest.raises(PipelineError, match=r"The lock s3://.*/locks/sync"):
                write()
    assert writes(proxy) == []
    assert rows["a"].append(row("three")) == 1  # the loss ends with the work that it stopped


def test_a_loss_during_an_erase_stops_its_vacuum(objects, proxy, s3, bucket):
    def lose_at_the_commit(request):
        if request.method == "PUT" and "_delta_log" in request.path:
            s3.put_object(Bucket=bucket, Key="store/locks/sync", Body=b"another holder")
            time.sleep(SECONDS)

    rows = table(objects)
    rows["a"].append(row("one"))
    (file,) = rows.files()
    proxy.rule = lose_at_the_commit
    with pytest.raises(PipelineError, match="another process took it"), objects.lock("sync"):
        rows["a"].erase(input_digest=["one"])
    assert objects.exists(f"tables/t/{file.path}")


def test_a_holder_goes_on_after_an_outage_in_which_nobody_took_its_lock(objects, proxy):
    with objects.lock("sync"):
        proxy.rule = refuse_renewals
        time.sleep(SECONDS)
        with pytest.raises(PipelineError, match="cannot be renewed"):
            objects.put("key", b"x")
        proxy.rule = lambda request: None
        objects.put("key", b"y")
    assert objects.read("key") == b"y"
