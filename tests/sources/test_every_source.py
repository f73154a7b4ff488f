"""One suite for all sources. Each driver changes its source the way that its users would."""

import os
import subprocess
import unicodedata
from datetime import UTC, datetime
from itertools import count
from unittest.mock import patch

import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.sources.folder import FolderSource
from knowledge_pipeline.sources.s3 import S3Source
from knowledge_pipeline.sources.select import open_source
from tests.project import HR_RULE
from tests.registered import Registered, event, prose

THIRD_PARTY = """
import hashlib, sqlite3

from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.sources.base import Listing, SourceObject


class Pages:
    def __init__(self, config):
        self._file, self._table = config.folder / config.uri.removeprefix("pages://"), config.options["table"]

    def _query(self, sql, *values):
        try:
            return sqlite3.connect(f"file:{self._file}?mode=ro", uri=True).execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise SourceError(f"{self._file} cannot be read: {error}") from None

    def list(self):
        return Listing([
            SourceObject(path=path, key=str(id), native_id=str(id), revision=hashlib.sha256(body).hexdigest())
            for id, path, body in self._query(f"select id, path, body from {self._table}")
        ])

    def read(self, item):
        return self._query(f"select body from {self._table} where id = ?", item.key)[0][0]

    def exists(self, path):
        return bool(self._query(f"select 1 from {self._table} where path = ?", path))
"""


class Folder:
    uri, settings = "docs", ""

    def __init__(self, project, request):
        self.project, self.put, self.remove, self.move = project, project.write, project.remove, project.move

    def settle(self):
        pass

    def unplug(self):
        self.project.docs.rename(self.project.root / "away")


class Git(Folder):
    uri = "git:docs"

    def __init__(self, project, request):
        super().__init__(project, request)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments, date="2026-03-01T09:00:00Z"):
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        environment = {**os.environ, "GIT_COMMITTER_DATE": date, "GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["git", *author, *arguments], cwd=self.project.docs, env=environment, check=True)

    def settle(self, **date):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change", **date)


class RemoteGit(Git):
    def __init__(self, project, request):
        super().__init__(project, request)
        self.uri, self.settings = f"git:{project.docs.as_uri()}", 'branch = "main"'


class Bucket(Folder):
    def __init__(self, project, request):
        self.s3, self.bucket = request.getfixturevalue("s3"), request.getfixturevalue("bucket")
        self.project, self.uri = project, f"s3://{self.bucket}/docs"

    def put(self, path, text):
        self.s3.put_object(Bucket=self.bucket, Key=f"docs/{path}", Body=text.encode())

    def remove(self, path):
        self.s3.delete_object(Bucket=self.bucket, Key=f"docs/{path}")

    def move(self, old, new):
        self.put(new, self.s3.get_object(Bucket=self.bucket, Key=f"docs/{old}")["Body"].read().decode())
        self.remove(old)

    def unplug(self):
        self.project.configure(uri=f"s3://{self.bucket}-gone/docs")


class Inbox(Folder):
    uri = "inbox:inbox"

    def __init__(self, project, request):
        self.project, self.subjects, self.sequence = project, {}, count(1)

    def put(self, path, text):
        subject = self.subjects.setdefault(path, f"page-{next(self.sequence)}")
        self.project.send(event("upsert", subject, next(self.sequence), path=path, text=text))

    def remove(self, path):
        self.project.send(event("delete", self.subjects.pop(path), next(self.sequence)))

    def move(self, old, new):
        self.subjects[new] = self.subjects.pop(old)
        self.project.send(event("move", self.subjects[new], next(self.sequence), path=new))

    def unplug(self):
        (self.project.root / "inbox").rename(self.project.root / "away")


class ThirdParty(Folder):
    uri, settings = "pages://pages.db", 'options = {table = "pages"}'

    def __init__(self, project, request):
        import sqlite3

        site = project.root / "site"
        (about := site / "kp_pages-1.0.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Metadata-Version: 2.1\nName: kp-pages\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text("[knowledge_pipeline.sources]\npages = kp_pages:Pages\n")
        (site / "kp_pages.py").write_text(THIRD_PARTY)
        request.getfixturevalue("monkeypatch").syspath_prepend(site)
        self.project, self.sql = project, sqlite3.connect(project.root / "pages.db", isolation_level=None).execute
        self.sql("create table pages (id integer primary key autoincrement, path unique, body)")

    def put(self, path, text):
        upsert = "insert into pages (path, body) values (?, ?) on conflict (path) do update set body = excluded.body"
        self.sql(upsert, (path, text.encode()))

    def remove(self, path):
        self.sql("delete from pages where path = ?", (path,))

    def move(self, old, new):
        self.sql("update pages set path = ? where path = ?", (new, old))

    def unplug(self):
        (self.project.root / "pages.db").unlink()


def attached(driver, tmp_path, request):
    source = driver(Registered(tmp_path / "project"), request)
    source.project.configure(uri=source.uri, source=source.settings, more=HR_RULE)
    return source


@pytest.fixture(params=[Folder, Bucket, Git, RemoteGit, Inbox, ThirdParty])
def source(request, tmp_path):
    return attached(request.param, tmp_path, request)


def identify(source):
    source.settle()
    return source.project.identify()


def test_a_document_is_added_edited_moved_and_deleted(source):
    project = source.project
    source.put("stays.md", prose(0))
    source.put("a/guide.md", prose(1))
    source.put("logo.xyz", "not a document")
    assert identify(source) == {"stays.md": "added", "a/guide.md": "added"}
    assert project.snapshots()["logo.xyz"].reason == "unsupported type .xyz"
    assert not project.scan().pending
    document_id = project.ids()["a/guide.md"]

    source.put("a/guide.md", prose(1) + "One more line.")
    assert identify(source) == {"a/guide.md": "changed"}
    source.move("a/guide.md", "b/guide.md")
    source.put("b/guide.md", prose(1) + "Another line.")
    assert identify(source) == {"b/guide.md": "renamed"}
    assert project.ids()["b/guide.md"] == document_id
    assert project.bytes_of("b/guide.md").endswith(b"Another line.")

    source.remove("b/guide.md")
    assert identify(source) == {"b/guide.md": "deleted"}
    source.put("b/guide.md", prose(2))
    assert identify(source) == {"b/guide.md": "added"}
    assert project.ids()["b/guide.md"] != document_id
    assert not project.scan().pending


def test_rules_and_sidecars_apply_and_an_outage_deletes_nothing(source):
    project, name = source.project, "인사 규정+1%20.md"
    source.put(f"hr/{name if isinstance(source, ThirdParty) else unicodedata.normalize('NFD', name)}", prose(0))
    source.put("plan.md", prose(1))
    source.put("plan.md.metadata.json", '{"allow": ["group:board"]}')
    identify(source)
    assert project.readable() == set()
    assert (project.readable("group:hr"), project.readable("group:board")) == ({f"hr/{name}"}, {"plan.md"})

    served = project.served()
    source.unplug()
    assert project.identify() == {}
    assert "cannot be" in project.scan().problem
    assert project.served() == served


def restrict_and_rewrite(source, sidecar):
    source.put(sidecar, '{"allow": ["group:board"]}')
    source.put("plans/plan.txt", prose("for the board"))


@pytest.mark.parametrize("sidecar", ["plans/plan.txt.metadata.json", "plans/PLAN.Metadata.JSON"])
@pytest.mark.parametrize(("driver", "reader"), [(Folder, FolderSource), (Bucket, S3Source)])
def test_text_that_is_saved_with_a_sidecar_after_the_listing_is_never_served_without_it(
    driver, reader, sidecar, tmp_path, request
):
    source, listing = attached(driver, tmp_path, request), reader.list
    source.put("plans/plan.txt", prose(0))

    def list_and_then_change(self):
        found = listing(self)
        restrict_and_rewrite(source, sidecar)
        return found

    with patch.object(reader, "list", list_and_then_change):
        identify(source)
    assert source.project.readable() == set()
    identify(source)
    assert (source.project.readable(), source.project.readable("group:board")) == (set(), {"plans/plan.txt"})


def test_a_sidecar_that_is_written_while_a_folder_is_listed_comes_with_its_file(tmp_path, request):
    source, describe = attached(Folder, tmp_path, request), FolderSource._describe
    source.put("plans/plan.txt", prose(0))

    def change_and_then_describe(self, entry, *rest):
        if entry.name == "plan.txt":
            restrict_and_rewrite(source, "plans/plan.metadata.json")
        return describe(self, entry, *rest)

    with patch.object(FolderSource, "_describe", change_and_then_describe):
        identify(source)
    assert (source.project.readable(), source.project.readable("group:board")) == (set(), {"plans/plan.txt"})


def test_a_sidecar_that_is_written_between_two_pages_of_a_bucket_comes_with_its_file(tmp_path, request):
    source = attached(Bucket, tmp_path, request)
    for name in ("plan.png", "plan.txt"):  # the sidecar will stand before both
        source.put(f"plans/{name}", prose(name))
    run = source.project.run()

    def one_a_page(params, **_):
        params["MaxKeys"] = 1
        if "ContinuationToken" in params and "Delimiter" not in params:
            restrict_and_rewrite(source, "plans/plan.metadata.json")

    run.store.s3.client.meta.events.register("provide-client-params.s3.ListObjectsV2", one_a_page)
    listed = {item.path for item in open_source(run.store, "docs").list().objects}
    assert listed == {"plans/plan.png", "plans/plan.txt", "plans/plan.metadata.json"}


def test_git_reads_commits_and_dates_changes_by_them(tmp_path, request):
    git = attached(Git, tmp_path, request)
    project = git.project
    git.put("old.md", prose(0))
    git.put("gone.md", prose(1))
    git.put("big.md", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    (project.docs / "link.md").symlink_to("old.md")
    git.settle(date="2025-01-02T03:04:05Z")
    project.identify()
    git.put("새 글.md", prose(2))
    git.remove("gone.md")
    git.settle(date="2026-06-07T08:09:10Z")
    git.put("uncommitted.md", prose(3))
    project.identify()
    first, second = datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC), datetime(2026, 6, 7, 8, 9, 10, tzinfo=UTC)
    times = {row.path: row.event_time for row in project.registry().read()}
    assert times == {"old.md": first, "big.md": first, "gone.md": second, "새 글.md": second}
    assert "Git LFS" in project.objects()["big.md"].reason
    assert project.snapshots()["link.md"].reason == "a link"


def test_git_reads_a_folder_of_a_branch_and_keeps_a_password_out_of_errors(tmp_path, request):
    git = attached(Git, tmp_path, request)
    git.put("manual/a.md", prose(0))
    git.put("b.md", prose(1))
    git.settle(date="2025-01-02T03:04:05Z")
    git.project.configure(uri="git:docs/manual", source='branch = "main"')
    assert git.project.identify() == {"a.md": "added"}
    assert git.project.objects()["a.md"].event_time.year == 2025
    git.project.configure(uri="git:docs", source='branch = "mian"')
    assert git.project.scan().problem.startswith("mian of the repository")
    git.project.configure(uri=f"git:file://kim:hunter2@{tmp_path}/none")
    assert "hunter2" not in git.project.scan().problem


def test_an_unknown_scheme_is_a_usage_error(tmp_path):
    project = Registered(tmp_path)
    project.configure(uri="sharepoint://site")
    with pytest.raises(UsageError, match="No installed package reads"):
        project.scan()
