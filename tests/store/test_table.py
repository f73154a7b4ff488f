import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.store.objects import LocalObjects
from knowledge_pipeline.store.table import Table


def table(folder, **options):
    return Table(LocalObjects(folder), "t", Embedding, partition_by=("tenant",), key=("input_digest",), **options)


def rows(*keys, vector=b"v"):
    return [Embedding(input_digest=str(key), vector=vector) for key in keys]


def test_racing_writers_store_each_key_once(tmp_path):
    def write(writer):
        own = table(tmp_path)["a"]
        return sum(own.append(rows(n, n + writer)) for n in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 13
    assert sorted(int(row.input_digest) for row in table(tmp_path)["a"].current()) == list(range(13))


def test_a_key_with_other_content_is_an_error(tmp_path):
    part = table(tmp_path, content="vector")["a"]
    assert (part.append(rows(1)), part.append(rows(1))) == (1, 0)
    with pytest.raises(PipelineError, match="other content"):
        part.append(rows(1, vector=b"w"))


def test_a_log_reads_as_of_any_point_also_after_compaction(tmp_path):
    log = table(tmp_path, log=True)
    for value in (b"one", b"two", b"three"):
        log["a"].append(rows("key", vector=value))
    log["b"].append(rows("key"))
    log.compact(force=True)
    assert (len(log.files()), log["a"].head()) == (2, 3)
    assert [log["a"].current(until=seq)[0].vector for seq in (1, 2, None)] == [b"one", b"two", b"three"]
    assert pl.read_delta(log.uri).height == 4


def test_the_delta_log_holds_no_content(tmp_path):
    table(tmp_path)["a"].append(rows("marker"))
    assert not any("marker" in file.read_text() for file in tmp_path.rglob("*.json"))


def test_a_newer_store_is_refused_untouched(project):
    (store := project.root / ".knowledge").mkdir()
    (store / "store.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="format 99"):
        project.sync()
    assert [file.name for file in store.iterdir()] == ["store.json"]


def test_a_later_release_may_add_a_column(tmp_path):
    class Later(Embedding, frozen=True, kw_only=True):
        note: str | None = None

    table(tmp_path)["a"].append(rows(1))
    later = Table(LocalObjects(tmp_path), "t", Later, partition_by=("tenant",), key=("input_digest",))
    later["a"].append([Later(input_digest="2", vector=b"v", note="new")])
    assert [row.note for row in later["a"].current()] == [None, "new"]
    later.compact(force=True)
    assert [row.note for row in later["a"].current()] == [None, "new"]


@pytest.mark.parametrize("options", [{"bulky": True}, {"log": True}])
def test_a_reader_that_stays_open_follows_commits_compaction_and_erasure(tmp_path, options):
    writer, reader = table(tmp_path, **options), table(tmp_path, **options)["a"]

    def found():
        return sorted(reader.having(["1", "3", "4", "9"]).collect()["input_digest"]), len(reader.current())

    for key in range(4):
        writer["a"].append(rows(key))
    assert found() == (["1", "3"], 4)
    writer.compact(force=True)
    writer["a"].append(rows(4))
    assert found() == (["1", "3", "4"], 5)
    writer["a"].erase(input_digest=["1", "4"])
    assert found() == (["3"], 3)
    writer["a"].append(rows(1, 9))
    assert found() == (["1", "3", "9"], 5)


def test_a_reader_notices_another_table_at_the_same_version(tmp_path, monkeypatch):
    monkeypatch.setattr("knowledge_pipeline.store.table._TRUSTED_SECONDS", 0)
    reader = table(tmp_path, log=True)["a"]
    for value in (b"old", b"new"):
        shutil.rmtree(tmp_path / "tables", ignore_errors=True)
        table(tmp_path, log=True)["a"].append(rows(1, vector=value))
        assert [row.vector for row in reader.current()] == [value]
