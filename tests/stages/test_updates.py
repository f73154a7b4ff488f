"""Adding, editing, renaming and deleting. Each test checks both the state and the work done."""

import json
import os
import random
import shutil
import subprocess

import pytest

from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.model.errors import NotFound, PipelineError, UsageError
from knowledge_pipeline.operations.plan import make_plan
from knowledge_pipeline.operations.preview import preview_plan
from knowledge_pipeline.operations.revoke import revoke
from tests.project import ALARMS, KP, MODES, TRAVEL, changes

NO_WORK = {"parsed": 0, "embedded": 0}
WORDS = "valve pump gauge filter wafer chamber shift recipe seal hose panel sensor manual torque flange".split()


def paragraphs(count, words=40, seed=0):
    pick = random.Random(seed)
    return [f"Step {n}: {' '.join(pick.choices(WORDS, k=words))}." for n in range(count)]


def test_cut_sections_and_an_emptied_file_leave_no_old_text(synced):
    synced.write("notes.md", "# One\n\nantimony\n\n# Two\n\nbismuth\n\n# Three\n\ncadmium\n")
    synced.sync()
    synced.write("notes.md", "# Two\n\nbismuth\n")
    assert synced.sync().work == {"parsed": 1, "embedded": 0}
    assert [row.text for row in synced.rows() if row.path == "notes.md"] == ["bismuth"]
    assert not synced.search("antimony cadmium")

    synced.write("notes.md", "")
    assert changes(synced.sync()) == {"changed": 1}
    assert all("notes.md" not in synced.paths("bismuth", mode=mode) for mode in MODES)
    (row,) = [row for row in synced.run().store.registry("docs").current() if row.path == "notes.md"]
    assert (row.state, row.version.characters) == ("live", 0)


def test_new_processes_give_the_same_ids_and_do_no_work(project):
    project.write("alarms.md", ALARMS)
    assert project.kp_json("sync")["work"] == {"parsed": 1, "embedded": 2}
    rows = project.rows()
    for _ in range(2):
        again = project.kp_json("sync")
        assert (again["work"], again["documents"]["unchanged"]) == (NO_WORK, 1)
        assert again["collections"]["main"]["published"] is False
    assert project.rows() == rows

    shutil.rmtree(project.root / ".knowledge")
    project.sync()
    assert project.rows() == rows


def test_the_old_version_answers_while_the_encoder_fails(synced, monkeypatch):
    synced.write("travel.md", TRAVEL.replace("thirty", "sixty"))
    synced.write("new.md", "Molybdenum is stocked in bay four.")

    def fail(self, texts):
        raise RuntimeError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(LocalEncoder, "encode_documents", fail)
        assert "out of memory" in synced.sync(errors=True).errors[0]
    assert synced.paths("thirty") == {"travel.md"}
    assert not synced.search("sixty molybdenum")

    assert synced.sync().work == {"parsed": 0, "embedded": 2}
    assert synced.paths("sixty molybdenum") == {"travel.md", "new.md"}
    assert not synced.search("thirty")


def test_a_document_larger_than_a_batch_is_done_once(project, monkeypatch):
    monkeypatch.setattr(LocalEncoder, "batch_size", lambda self: 4)
    monkeypatch.setattr("knowledge_pipeline.workers.stage._BATCH_BYTES", 1)
    project.write("long.md", "".join(f"# Part {n}\n\n{text}\n\n" for n, text in enumerate(paragraphs(11, 5))))
    assert project.sync().work["embedded"] == 11
    rows = project.rows()
    assert project.sync(full=True).work == NO_WORK
    assert project.rows() == rows
    assert len(rows) == 11


def test_touching_and_tagging_embed_nothing(synced):
    os.utime(synced.docs / "travel.md", (1e9, 1e9))
    touched = synced.sync()
    assert (touched.work, changes(touched), touched.collections["main"].published) == (NO_WORK, {}, False)

    synced.sidecar("travel.md", tags=["finance"])
    assert synced.sync().work == NO_WORK
    synced.write("manuals/alarms.md", "---\ntags: [safety]\n---\n" + ALARMS)
    assert synced.sync().work == {"parsed": 1, "embedded": 0}
    for mode in MODES:
        assert synced.paths("receipts valve", mode=mode, tags=["finance"]) == {"travel.md"}
        assert synced.paths("receipts valve", mode=mode, tags=["safety"]) == {"manuals/alarms.md"}


def test_returning_to_a_chunk_size_reuses_parses_and_vectors(project):
    project.write("long.txt", "\n\n".join(paragraphs(12)))
    project.sync()
    first = project.rows()
    project.configure(more="[chunking]\nmax_tokens = 64")
    work = project.sync().work
    assert work["parsed"] == 0
    assert work["embedded"] == len(project.rows()) > len(first)
    project.configure()
    assert project.sync().work == NO_WORK
    assert project.rows() == first


@pytest.mark.parametrize("lost", ["indexes", "indexes/main/g000001/keywords"])
def test_a_lost_index_is_rebuilt_without_the_source_or_the_model(synced, lost, monkeypatch):
    rows = synced.rows()
    shutil.rmtree(synced.root / ".knowledge" / lost)
    with pytest.raises(PipelineError, match="kp sync"):
        synced.search("valve")
    monkeypatch.delattr(LocalEncoder, "encode_documents")
    monkeypatch.delattr("knowledge_pipeline.sources.folder.FolderSource.read")
    summary = synced.sync()
    assert (summary.work, summary.collections["main"].published) == (NO_WORK, True)
    assert synced.rows() == rows


def test_upload_and_delete_in_turn_ends_with_no_trace(synced):
    citations = []
    for text in ("Ytterbium is in bay one.", "Ytterbium is in bay two.", "Ytterbium is in bay one."):
        synced.write("stock.md", text)
        assert changes(synced.sync()) == {"added": 1}
        (hit,) = synced.search("ytterbium")
        assert synced.open().cite(hit.citation).text == text
        citations.append(hit.citation)
        synced.remove("stock.md")
        assert changes(synced.sync()) == {"deleted": 1}
    assert all("stock.md" not in synced.paths("ytterbium", mode=mode) for mode in MODES)
    for citation in citations:
        with pytest.raises(NotFound):
            synced.open().cite(citation)
    assert citations[0] == citations[2] != citations[1]


def test_a_renamed_folder_keeps_its_ids_and_costs_nothing(synced):
    synced.write("manuals/a/same.md", "Twins.")
    synced.write("manuals/b/same.md", "Twins.")
    synced.sync()
    before = {row.path.removeprefix("manuals/"): row.chunk_id for row in synced.rows()}
    synced.move("manuals", "guides")
    summary = synced.sync()
    assert (summary.work, changes(summary)) == (NO_WORK, {"renamed": 3})
    assert {row.path.removeprefix("guides/"): row.chunk_id for row in synced.rows()} == before
    assert not synced.search("manuals")


def test_a_paragraph_at_the_top_of_a_long_document_touches_at_most_two_chunks(project):
    body = paragraphs(60)
    project.write("long.md", "# Manual\n\n" + "\n\n".join(body))
    project.sync()
    before = {row.chunk_id for row in project.rows()}
    project.write("long.md", "# Manual\n\n" + "\n\n".join([*paragraphs(1, 150, seed=1), *body]))
    assert 1 <= project.sync().work["embedded"] <= 2
    assert len(before) > 6
    assert len(before - {row.chunk_id for row in project.rows()}) <= 1


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(synced):
    stat = (synced.docs / "travel.md").stat()
    synced.write("travel.md", TRAVEL.replace("thirty", "ninety"))
    os.utime(synced.docs / "travel.md", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert changes(synced.sync()) == {"changed": 1}


def test_a_failed_revision_is_quarantined_and_the_last_good_one_serves(synced):
    synced.write("travel.md", bytes(range(256)) * 8)
    summary = synced.sync()
    assert changes(summary) == {"quarantined": 1}
    assert summary.collections["main"].gates["completeness"] == "warned"
    assert "UTF-8" in synced.status().quarantined[0].reason
    (hit,) = synced.search("receipts")
    assert hit.stale_since

    synced.write("travel.md", TRAVEL)
    assert changes(synced.sync()) == {"changed": 1}
    assert synced.search("receipts")[0].stale_since is None


def test_a_missing_source_deletes_nothing(synced):
    rows = synced.rows()
    synced.docs.rename(synced.root / "away")
    summary = synced.sync(errors=True)
    assert "cannot be listed" in summary.errors[0]
    assert synced.rows() == rows
    (synced.root / "away").rename(synced.docs)
    assert changes(synced.sync()) == {}


def test_a_suddenly_empty_source_is_held_until_approved(synced):
    rows = synced.rows()
    shutil.rmtree(synced.docs)
    synced.docs.mkdir()
    assert changes(synced.sync()) == {"held": 2}
    assert synced.rows() == rows

    synced.write("travel.md", TRAVEL)
    synced.write("new.md", "Other changes go on.")
    assert changes(synced.sync()) == {"added": 1, "held": 1}
    synced.approve()
    assert changes(synced.sync()) == {"deleted": 1}
    assert {row.path for row in synced.rows()} == {"travel.md", "new.md"}


def rename(project, old, new):
    project.config.write_text(project.config.read_text().replace(old, new))


def test_a_renamed_source_is_a_new_one_that_costs_nothing_and_obeys_revokes(synced):
    revoke(synced.run(), "main", "travel.md", None)
    rename(synced, "sources.docs", "sources.papers")
    planned = preview_plan(run := synced.run(), make_plan(run, ["main"]))
    assert [(c.change, c.path) for c in planned["docs"]] == [("deleted", "manuals/alarms.md")]
    summary = synced.sync()
    assert (changes(summary), summary.work) == ({"added": 2, "deleted": 1}, NO_WORK)
    assert synced.paths("valve receipts") == {"manuals/alarms.md"}


def test_a_source_that_is_taken_out_and_put_back_serves_again(project):
    project.write("alarms.md", ALARMS)
    (project.root / "more").mkdir()
    (project.root / "more/travel.md").write_text(TRAVEL)
    more = '[sources.more]\ncollection = "main"\nuri = "more"\nallow = ["everyone"]'
    for table, wanted in ((more, {"travel.md"}), ("", set()), (more, {"travel.md"})):
        project.configure(more=table)
        project.sync()
        assert project.paths("receipts") == wanted


def test_a_change_of_collection_or_tenant_cannot_undo_a_revoke(synced):
    revoke(synced.run(), "main", "travel.md", None)
    synced.configure(collection='tenant = "acme"')
    with pytest.raises(UsageError, match="built for the tenant 'default'"):
        synced.sync()
    synced.configure()
    rename(synced, "main", "books")
    with pytest.raises(UsageError, match="put its name back"):
        synced.sync()
    rename(synced, "[collections.books]", "[collections.main]\n[collections.books]")
    with pytest.raises(UsageError, match=r"revoke of travel\.md"):
        synced.sync()
    revoke(synced.run(), "books", "travel.md", None)
    assert [state.documents for state in synced.sync().status.values()] == [0, 1]


def test_two_syncs_at_once_duplicate_nothing(project):
    for n, text in enumerate(paragraphs(6)):
        project.write(f"{n}.md", text)
    both = [subprocess.Popen([KP, "sync", "--json"], cwd=project.root, stdout=subprocess.PIPE) for _ in range(2)]
    reports = [json.loads(process.communicate()[0]) for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sum(report["work"]["embedded"] for report in reports) == len(project.rows()) == 6
    store = project.run().store
    for table in (store.snapshots, store.canonical, store.versions, store.chunks, store.embeddings):
        assert sum(partition.count() for partition in table.partitions()) == 6
    assert store.generations["main"].count() == 1
