from contextlib import suppress
from functools import partial

from knowledge_pipeline.operations.reembed import reembed
from knowledge_pipeline.store import table
from tests.faults.endpoint import answer, endpoint
from tests.project import ALARMS, TRAVEL


class Killed(BaseException):
    pass


def killed(*_, **__):
    raise Killed


def vectors(project):
    (stored,) = project.run().store.embeddings.partitions()
    return sorted((row.input_digest, row.vector) for row in stored.current())


def test_a_reembed_that_dies_loses_no_vector(project, tmp_path, monkeypatch):
    with endpoint(tmp_path) as server:
        project.top.update(server.settings)
        project.configure()
        project.write("travel.md", TRAVEL)
        project.sync()
        server.rule = partial(answer, salt=b"another model")
        project.write("alarms.md", ALARMS)
        project.sync()
        server.rule, before = answer, vectors(project)
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(table, "write_deltalake", killed)
            reembed(project.run(), "main")
        assert vectors(project) == before

        version = project.run().store.embeddings.version()
        assert reembed(project.run(), "main") == (3, 2)
        assert project.run().store.embeddings.version() == version + 1
        assert sorted(old == new for old, new in zip(before, vectors(project), strict=True)) == [False, False, True]
        assert reembed(project.run(), "main") == (3, 0)
