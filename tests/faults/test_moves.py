"""A store that is copied or moved, and settings that leave an index or a source behind."""

import shutil
import subprocess

import pytest

from knowledge_pipeline.model.errors import ReleaseRefused, UsageError
from knowledge_pipeline.operations.legal_holds import legal_hold
from knowledge_pipeline.operations.purge import purgeable
from knowledge_pipeline.operations.revoke import revoke
from tests.faults.corpus import holders, problems, served, whole_index
from tests.faults.processes import Kp, killed, kp
from tests.project import Project
from tests.proxy import proxy_to

OTHER = '[collections.other]\n[sources.spare]\ncollection = "main"\nuri = "spare"\nallow = []\n'


def test_a_copied_project_opens_whole_and_leaves_the_original_alone(local, corpus, tmp_path):
    kp(local, "sync")
    corpus.edit()
    kp(local, "sync")
    original, copy = whole_index(local), Project(tmp_path / "사본 #2 (100%)")
    copy.top = local.top
    shutil.copytree(local.root, copy.root, dirs_exist_ok=True)  # it turns hard links into files
    hidden = local.root.rename(tmp_path / "hidden")
    assert (whole_index(copy), problems(copy)) == (original, {})
    assert "0 documents parsed, 0 chunks embedded" in kp(copy, "sync")
    kp(copy, "purge", min(corpus.texts))
    hidden.rename(local.root)
    assert (whole_index(local), problems(local)) == (original, {})


def test_a_store_that_is_copied_from_a_disk_to_s3_opens_whole(local, corpus, s3, bucket):
    kp(local, "sync")
    original, store = whole_index(local), local.root / ".knowledge"
    for file in (store / "store.json", *store.glob("blobs/**/*"), *store.glob("tables/**/*")):
        if file.is_file():
            s3.put_object(Bucket=bucket, Key=f"store/{file.relative_to(store)}", Body=file.read_bytes())
    shutil.rmtree(store)
    local.top["store"] = f"s3://{bucket}/store"
    local.configure()
    assert "0 documents parsed, 0 chunks embedded" in kp(local, "sync")
    assert (whole_index(local), problems(local)) == (original, {})


def test_a_restored_backup_serves_nothing_from_a_newer_index_and_rebuilds_its_own(local, corpus, tmp_path):
    kp(local, "sync")
    store = local.root / ".knowledge"
    shutil.copytree(store / "tables", tmp_path / "backup")
    kp(local, "revoke", min(corpus.texts))
    shutil.rmtree(store / "tables")
    (tmp_path / "backup").rename(store / "tables")
    assert "older than the index" in kp(local, "search", "notes", status=1)
    assert "g000002" in Kp(local, "sync").ends(1, 2)
    shutil.rmtree(store / "indexes")
    kp(local, "sync")
    assert (served(local), problems(local)) == (corpus.texts, {})


def test_an_alias_that_the_settings_left_behind_is_named_until_it_is_retired(clustered, corpus, cluster, prefix):
    def change(**top):
        clustered.top |= top
        clustered.configure()

    kp(clustered, "sync")
    address = clustered.top["index"]
    change(**{"opensearch.prefix": f"{prefix}b"})
    for command in (["sync"], ["revoke", min(corpus.texts)], ["verify"]):
        assert f"{prefix}-main at {address}" in kp(clustered, *command, status=1)
    del corpus.texts[min(corpus.texts)]
    assert served(clustered) == corpus.texts
    assert "--yes" in kp(clustered, "retire", status=2)
    with proxy_to(address) as proxy:  # another address of the same cluster leaves nothing behind
        change(index=proxy.address)
        kp(clustered, "retire", "--yes")
        assert not cluster.indices.get(index=f"{prefix}-main*")
        assert (served(clustered), problems(clustered)) == (corpus.texts, {})
    change(index="embedded")
    assert f"{prefix}b-main" in kp(clustered, "retire", "--forget")
    assert cluster.indices.exists_alias(name=f"{prefix}b-main")
    kp(clustered, "sync")


def test_retire_deletes_the_local_index_of_a_removed_collection_unless_told_to_forget(local):
    (left := local.root / ".knowledge/indexes/removed").mkdir(parents=True)
    kp(local, "retire", "--forget")
    assert left.exists()
    kp(local, "retire")
    assert not left.exists()


def move_source(project, collection):
    (project.root / "spare").mkdir(exist_ok=True)
    project.configure(more=OTHER)
    project.config.write_text(project.config.read_text().replace('"main"', f'"{collection}"', 1))


def test_a_source_that_moves_takes_its_holds_along_and_is_purged_from_both_collections(local, corpus):
    kp(local, "sync")
    path, text = min(corpus.texts.items())
    legal_hold(local.run(), "main", path)
    revoke(local.run(), "main", None, "user:kim")
    move_source(local, "other")
    with pytest.raises(UsageError, match="revoke of user:kim everywhere"):
        local.sync()
    kp(local, "revoke", "--principal", "user:kim")
    kp(local, "sync")
    with pytest.raises(ReleaseRefused, match="legal hold"):
        purgeable(local.run(), "other", path)
    legal_hold(local.run(), "other", path, lift=True)
    kp(local, "purge", path, "--collection", "other")
    assert holders(local, text.split()[2]) == []


def test_a_removed_source_and_what_killed_runs_left_of_it_can_be_purged(local, corpus):
    kp(local, "sync")
    path, text = min(corpus.texts.items())
    marker, store = text.split()[2], local.root / ".knowledge"
    local.write(path, f"{text} A draft that was never recorded.")
    assert killed(local, "sync", step="/blobs/")  # the bytes are written, and have no name yet
    assert killed(local, "sync", step="table raw_snapshots")  # they have a name, and no row
    chunks = next(store.glob("tables/chunks/*/*/*.parquet"))
    shutil.copy(chunks, chunks.with_name("part-0.parquet#1"))  # as deltalake leaves a file that it was writing
    assert len([name for name in holders(local, marker) if name.startswith("blobs")]) == 3
    (local.root / "empty").mkdir()
    local.configure(uri="empty")
    local.config.write_text(local.config.read_text().replace("sources.docs", "sources.empty"))
    kp(local, "purge", "docs:**", "--yes")
    assert (holders(local, marker), problems(local)) == ([], {})


def test_the_copy_of_a_git_remote_needs_no_person_after_a_killed_fetch_and_goes_with_a_purge(local, corpus):
    def commit():
        for arguments in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "."]):
            subprocess.run(["git", *arguments], cwd=local.docs, capture_output=True, check=True)

    commit()
    local.configure(uri=f"git:file://{local.docs}")
    kp(local, "plan")
    (copy,) = (local.root / ".knowledge/git").glob("*/")
    for name in ("config.lock", "refs/heads/fetched.lock"):
        (copy / name).touch()
    corpus.add()
    commit()
    assert "4 added" in kp(local, "sync")
    assert "remains in the history" in kp(local, "purge", min(corpus.texts), status=1)
    assert not copy.exists()
    del corpus.texts[min(corpus.texts)]
    kp(local, "sync")
    assert served(local) == corpus.texts
