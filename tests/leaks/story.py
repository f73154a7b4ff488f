"""All that has happened to one site. It is plain data, so a later run can go on from a copy of it."""

import json
from dataclasses import dataclass, field

from tests.leaks.checks import QUERY
from tests.leaks.model import SOURCES, Document, Model
from tests.leaks.site import FORBIDDEN


def word(rng):
    return "".join(rng.choice("bdfgklmnprtvz") + rng.choice("aiou") for _ in range(5))


@dataclass
class Story:
    model: Model = field(default_factory=Model)
    lines: list = field(default_factory=list)  # every secret, oldest first
    strays: dict = field(default_factory=dict)  # sidecars whose files have left, by path
    paths: set = field(default_factory=set)  # every one that a document has had
    moments: list = field(default_factory=list)  # the end of each sync
    citations: dict = field(default_factory=dict)  # the text of each that was handed out, by id
    opened: set = field(default_factory=set)  # the pairs of a citation and a caller that the last check allowed
    log: list = field(default_factory=list)

    def line(self, rng, words):
        self.lines.append(" ".join(word(rng) for _ in range(words)))
        return self.lines[-1]

    def text(self, rng):
        return (self.line(rng, 30),)

    def document(self, rng, folder, **sidecar):
        name = word(rng)
        return Document(f"{folder}/{name}.md", self.text(rng), name, sidecar)

    def label(self, text):
        return "text " + "+".join(str(self.lines.index(line)) for line in text)

    def begin(self, rng):
        """One document of each kind."""
        for folder, sidecar in (
            ("docs", {}),
            ("docs", {"id": "open", "allow": ["everyone"]}),
            ("docs/hr", {}),
            ("docs/hr", {}),
            ("docs/plans", {}),
            ("docs/team", {"id": "closed", "allow": ["user:park"]}),
            ("docs/team", {"status": "draft"}),
            ("vault", {}),
        ):
            document = self.model.add(self.document(rng, folder, **sidecar))
            self.log.append(f"begin with {document.path}, {self.label(document.text)}, {sidecar}")

    def files(self):
        """What the sources hold now. The anchors stay, because a source that loses all of its files is held."""
        files = {f"{source}/anchor.md": f"Nothing ever happens to this file in {source}.\n" for source in SOURCES}
        files |= {path: json.dumps(sidecar) for path, sidecar in self.strays.items()}
        if self.model.blocked:
            files["docs/blocker.md"] = f"This {QUERY} is {FORBIDDEN} and fails an expectation.\n"
        for document in self.model.documents:
            if document.state != "deleted":
                files[document.path] = f"{QUERY} " + "\n".join(document.text) + document.ending
                for suffix, sidecar in (("json", document.sidecar), ("json.txt", document.misnamed)):
                    if sidecar:
                        files[f"{document.path}.metadata.{suffix}"] = json.dumps(sidecar)
        return files
