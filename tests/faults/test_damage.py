"""A full disk, damaged files, wrong vectors, and a model that cannot be had."""

import os
import resource
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.store.catalog import blob_key
from tests.faults.corpus import Corpus, problems, served, whole_index
from tests.faults.endpoint import answer
from tests.faults.forms import LONG, short_form_on
from tests.faults.processes import Kp, kp
from tests.project import MODES, TRAVEL
from tests.proxy import Answer, proxy_to


def overwrite(file):
    """The size stays, so that nothing but reading can tell."""
    data = file.read_bytes()
    with file.open("r+b") as opened:
        opened.seek(len(data) // 2)
        opened.write(b"\xc1" * (len(data) - len(data) // 2))


@short_form_on("local")
def test_a_damaged_blob_is_named_and_captured_again(either, corpus):
    kp(either, "sync")
    objects, (path, text) = either.run().store.objects, min(corpus.texts.items())
    key = blob_key("default", ids.bytes_digest(text.encode()))
    objects.delete(key)
    objects.create(key, b"rot")
    said = kp(either, "verify", status=1)
    assert path in said and "is damaged" in said and "kp sync --full" in said
    kp(either, "sync", "--full")
    assert objects.read(key) == text.encode()


def test_verify_finds_damage_in_any_index_file_and_a_full_sync_rebuilds_it(local, corpus):
    kp(local, "sync")
    before, folder = whole_index(local), local.root / ".knowledge/indexes/main/g000001"
    files = [file for file in folder.rglob("*") if file.is_file() and not file.name.startswith(".")]
    assert len(files) > 10
    for file in files:
        data = file.read_bytes()
        overwrite(file)
        with pytest.raises(PipelineError, match="rebuilds it from the tables"):
            local.run().engine("main").check("g000001")
        file.write_bytes(data)

    overwrite(next(folder.glob("segments/*.rows")))
    for mode in MODES:
        with pytest.raises(PipelineError, match=r"rows is damaged.*kp sync --full"):
            local.search("notes", mode=mode)
    assert list(problems(local)) == ["index"]
    assert "0 chunks embedded" in kp(local, "sync", "--full")
    assert (whole_index(local), problems(local)) == (before, {})


def test_a_revoke_goes_live_although_the_index_that_it_would_clone_is_damaged(local, corpus):
    kp(local, "sync")
    for file in (local.root / ".knowledge/indexes/main/g000001/keywords").glob("*.term"):
        overwrite(file)
    kp(local, "revoke", path := min(corpus.texts))
    del corpus.texts[path]
    assert (served(local), problems(local)) == (corpus.texts, {})


def test_a_damaged_table_is_named_and_nothing_is_served_without_it(local, corpus):
    kp(local, "sync")
    kp(local, "revoke", "--principal", "user:kim")
    overwrite(file := next((local.root / ".knowledge/tables/decisions").glob("*/*.parquet")))
    for command in (["search", "notes"], ["sync"]):
        assert "kp verify" in kp(local, *command, status=1)
    with pytest.raises(PipelineError, match="kp verify"):
        local.search("notes")
    assert file.name in kp(local, "verify", status=1)


def test_vectors_of_the_wrong_model_are_replaced(local, corpus, endpoint):
    endpoint.rule = partial(answer, salt=b"another model")
    kp(local, "sync")
    wrong, endpoint.rule = whole_index(local), answer
    assert "Checked 3 vectors and replaced 3" in kp(local, "reembed")
    kp(local, "sync", "--full")
    assert whole_index(local) != wrong
    assert all(local.search(text, mode="vector")[0].path == path for path, text in corpus.texts.items())
    assert "replaced 0" in kp(local, "reembed")


@contextmanager
def small_disk(folder):
    """Yields a function that fills the disk but for so many bytes, and returns the limits for the next process.

    Without the right to mount one, a limit on the size of a file stands in for it.
    """
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True, check=False).returncode:
        yield lambda free: {} if free is None else {resource.RLIMIT_FSIZE: 1000 + free // 100}
        return

    def leave(free):
        (folder / "filler").write_bytes(b"")
        if free is not None:
            room = os.statvfs(folder)
            (folder / "filler").write_bytes(bytes(room.f_bavail * room.f_bsize - free))
        return {}

    try:
        yield leave
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_named_wherever_it_strikes_and_the_release_keeps_serving(local):
    corpus = Corpus(local)
    with small_disk(local.root / ".knowledge") as leave:
        kp(local, "sync")
        for pages in range(0, 70, 2) if LONG else (0, 20):
            before = served(local)
            corpus.edit()
            running = Kp(local, "sync", limits=leave(pages * 4096))
            said = running.ends(*((1,) if pages <= 20 else (0, 1)))
            assert not running.status or "No space left on device" in said or "File too large" in said, said
            assert {hit.path: hit.text for hit in local.search("notes")} in (before, corpus.texts)
        kp(local, "sync", limits=leave(None))
        assert (served(local), problems(local)) == (corpus.texts, {})


def test_a_model_that_cannot_be_downloaded_is_named_and_the_next_sync_goes_on(project, encoder, tmp_path, monkeypatch):
    project.write("travel.md", TRAVEL)
    with proxy_to("") as hub, monkeypatch.context() as patch:
        hub.rule = lambda request: Answer(403)
        for name, value in {"HF_ENDPOINT": hub.address, "HF_HOME": tmp_path / "hub", "KP_CACHE": tmp_path}.items():
            patch.setenv(name, str(value))
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
            patch.delenv(name, raising=False)
        said = kp(project, "sync", status=1)
    assert hub.requests and encoder.card.name in said and "model hub" in said, said
    assert project.sync().work == {"parsed": 0, "embedded": 1}
    assert project.paths("receipts") == {"travel.md"}
