"""A tiny corpus that changes by a seed, and what must hold of its index."""

import random
from io import BytesIO

import polars as pl

from knowledge_pipeline.operations.verify import verify
from tests.project import MODES


class Corpus:
    def __init__(self, project, seed=0):
        self._project, self._random, self.texts = project, random.Random(seed), {}
        for _ in range(3):
            self.add()

    def _word(self):
        return "".join(self._random.choices("bcdfghjklmnpqrtvwxz", k=9))

    def add(self):
        return self._write(f"{self._word()}.md")

    def _write(self, path):
        self.texts[path] = f"Notes on {' '.join(self._word() for _ in range(8))}."
        self._project.write(path, self.texts[path])
        return path

    def edit(self):
        """Two files, so that a reader who gets half a release can be told."""
        paths = self._random.sample(sorted(self.texts), 2)
        return [self._write(path) for path in paths]

    def change(self):
        """An edit, and beside it a new file, a deletion, a rename or a restriction."""
        edited = self.edit()
        path = self._random.choice(sorted(self.texts.keys() - edited))
        kind = self._random.choice(["add" if len(self.texts) < 5 else "delete", "rename", "restrict"])
        sidecar = self._project.docs / f"{path}.metadata.json"
        if kind == "add":
            self.add()
        elif kind == "delete" or (sidecar.exists() and len(self.texts) > 3):
            sidecar.unlink(missing_ok=True)
            self.remove(path)
        elif kind == "rename" and not sidecar.exists():
            self._project.move(path, moved := f"moved/{self._word()}.md")
            self.texts[moved] = self.texts.pop(path)
        else:
            self._project.sidecar(path, allow=["group:hr"])

    def remove(self, path):
        self._project.remove(path)
        del self.texts[path]


def served(project):
    """The text of each path in the active index."""
    rows = project.rows()
    assert len(rows) == len({row.path for row in rows})
    return {row.path: row.text for row in rows}


def whole_index(project):
    """Every row of the active index with its vector, or nothing before the first release."""
    engine = project.run().engine("main")
    batches = engine.open(active).read() if (active := engine.active()) else ()
    pairs = [(row, vector.tolist()) for batch in batches for row, vector in zip(*batch, strict=True)]
    return sorted(pairs, key=lambda pair: pair[0].chunk_id)


def assert_readers_get_one_generation(project, before, after):
    """The one that follows, or the one before it, which may have lost the documents that the change takes away."""
    if not (before or project.run().engine("main").active()):
        return
    new, staying = {row.text for row, _ in after}, {row.document_id for row, _ in after}
    old, kept = {row.text for row, _ in before}, {row.text for row, _ in before if row.document_id in staying}
    reader = project.open()
    answers = [{hit.text for hit in reader.search("notes", ["group:hr"], 50, mode).hits} for mode in MODES]
    for texts in (*answers, {row.text for row in project.rows()}):
        assert texts == new or (before and kept <= texts <= old)
        assert (texts == new) == (answers[0] == new)


def problems(project):
    """What `kp verify` finds, by check."""
    return {check.name: check.problems for check in verify(project.run(), ["main"]).checks if check.problems}


def holders(project, marker):
    """The files of the store, and of the local state, that hold the marker once they are decoded."""
    objects, found = project.run().store.objects, []
    files = {key: objects.read(key) for key in objects.keys("") if not key.startswith("locks")}
    files |= {str(file): file.read_bytes() for file in (project.root / ".knowledge").rglob("*") if file.is_file()}
    for name, data in files.items():
        if name.partition("#")[0].endswith((".parquet", ".filters")) and data.endswith((b"PAR1", b"ARROW1")):
            frame = (pl.read_parquet if ".parquet" in name else pl.read_ipc)(BytesIO(data))
            data = repr(frame.to_dicts()).encode()
        if marker.encode()[:9] in data:  # a stem too
            found.append(name)
    return found
