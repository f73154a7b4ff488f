"""A project that is taken only as far as the registry, for tests of sources and identity that need no index."""

import json
import random
from concurrent.futures import Future
from itertools import count
from unittest.mock import patch

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.capture.scan import scan
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.store.registry import Registry
from tests.project import Project

_WORDS = (
    "valve pump gauge filter wafer chamber shift recipe seal hose panel sensor manual torque flange check close open "
    "replace clean before after every operator record pressure coolant alarm level supply drain slowly twice daily"
).split()
_EVENT_IDS = count()


def prose(seed, paragraphs=4):
    pick = random.Random(seed)
    return "".join(" ".join(pick.choices(_WORDS, k=25)).capitalize() + ".\n\n" for _ in range(paragraphs))


def event(kind, subject, sequence, **data):
    envelope = {"specversion": "1.0", "id": f"e{next(_EVENT_IDS)}", "source": "wiki", "type": f"com.example.{kind}"}
    return {**envelope, "subject": subject, "sequence": sequence, "data": data}


def _in_this_process(function, tasks, *_, **__):
    """The real parsers, without the second that starting workers takes."""
    for key, arguments in tasks:
        future = Future()
        try:
            future.set_result(function(*arguments))
        except ParseError as error:
            future.set_exception(error)
        yield key, future


class Registered(Project):
    def identify(self, **options):
        """Returns the kind of change of each registry row that this adds, by path."""
        run = self.run(**options)
        before = run.store.registry("docs").head()
        capture(run, "docs")
        with patch("knowledge_pipeline.stages.parse.attempts.map_isolated", _in_this_process):
            PARSE.run(run, "docs")
        IDENTIFY.run(run, "docs")
        rows = run.store.registry("docs").current(after=before)
        return {row.path: row.change for row in sorted(rows, key=lambda row: row.at_source)}

    def scan(self, **options):
        return scan(self.run(**options), "docs")

    def registry(self, **options):
        run = self.run(**options)
        return Registry.newest(run.store, "main", run.now)

    def objects(self):
        return {row.path: row for row in self.registry().read() if row.at_source}

    def ids(self):
        return {path: row.document_id for path, row in self.objects().items()}

    def served(self, **options):
        return {entry.path: entry for entry in self.registry(**options).served()[0].values()}

    def readable(self, *principals):
        return {path for path, entry in self.served().items() if entry.access.permits({"everyone", *principals})}

    def bytes_of(self, path):
        return self.run().store.blob("default", self.served()[path].version.raw_digest)

    def snapshots(self):
        return {row.path: row for row in self.run().store.snapshots["default", "docs"].current()}

    def events(self):
        return self.run().store.events["default", "docs"].current()

    def send(self, *events, file="events.jsonl"):
        """Appends to a file of the inbox `inbox`. Bytes are written as they are."""
        (self.root / "inbox").mkdir(exist_ok=True)
        with (self.root / "inbox" / file).open("ab") as inbox:
            inbox.writelines(e if isinstance(e, bytes) else json.dumps(e).encode() + b"\n" for e in events)
