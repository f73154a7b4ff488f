"""Replays git histories through a plain folder, commit by commit, and compares what the pipeline made of them with git.

The pipeline sees only the folder. Git's renames (`git diff -M`) are the reference, and each disagreement is listed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.operations.plan import INGEST
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.store.registry import AT_SOURCE, Registry
from tests.project import Project


class File(NamedTuple):
    document_id: str
    representation_id: str | None
    evidence: str | None


@dataclass
class Findings:
    commits: int = 0
    renames: int = 0
    missed: list[str] = field(default_factory=list)
    merges: list[str] = field(default_factory=list)
    restores: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    edits: list[tuple[str | None, str | None]] = field(default_factory=list)  # representations, before and after


class Replay:
    def __init__(self, bundle: Path, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.found = folder, options, Findings()
        self.project = self._project("replayed")
        self._last_paths: dict[str, str] = {}  # by document
        subprocess.run(["git", "clone", "--quiet", "--bare", str(bundle), str(folder / "git")], check=True)

    def _project(self, name: str) -> Project:
        return Project(self.folder / name, **({"encoder.model": self.options.model} if self.options.model else {}))

    def _git(self, *arguments: str) -> str:
        command = ["git", f"--git-dir={self.folder / 'git'}", f"--work-tree={self.project.docs}", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def replay(self) -> None:
        commits = self._git("rev-list", "--reverse", "--first-parent", "HEAD").split()
        commits = commits[: self.options.commits + 1] if self.options.commits is not None else commits
        before: dict[str, File] = {}
        for number, commit in enumerate(commits):
            print(f"\r{self.folder.name}: {number} of {len(commits) - 1}", end="", file=sys.stderr)
            self._git("checkout", "--quiet", "--force", "--detach", commit)
            self._sync(self.project, commit[:7])
            after = files_of(self.project)
            if number:
                self._compare(commits[number - 1], commit, before, after)
            self._last_paths |= {file.document_id: path for path, file in after.items()}
            before = after
        print(file=sys.stderr)
        self.found.commits = len(commits) - 1

    def _sync(self, project: Project, label: str) -> None:
        if held := self._once(project, label):
            self.found.held.append(f"{label}: {held[0]}")
            project.approve(kinds=["deletion"])
            self._once(project, label)

    def _once(self, project: Project, label: str) -> list[str]:
        """Returns why changes are held."""
        if not self.options.identity_only:
            status = project.sync().status["main"]
            self.found.blocked += [f"{label}: {finding.kind}: {finding.reason}" for finding in status.blocked]
            return [finding.reason for finding in status.held]
        run = project.run()
        capture(run, "docs")
        for stage in INGEST:
            if stage.name != "embed":
                stage.run(run, "docs")
        for table in run.store.tables:
            table.compact()
        rows = Registry.newest(run.store, "main", run.now).read(pl.col("hold").is_not_null())
        return [row.hold.reason for row in rows if row.hold]

    def _compare(self, parent: str, commit: str, before: dict[str, File], after: dict[str, File]) -> None:
        found, label = self.found, commit[:7]
        words = iter(self._git("diff", "-M", "-l0", "--name-status", "-z", parent, commit).split("\0")[:-1])
        was_at = {file.document_id: path for path, file in before.items()}
        for status in words:
            old = next(words)
            new = next(words) if status[0] == "R" else old
            if new not in after:
                continue
            now, renamed = after[new], status[0] == "R" and old in before
            if status[0] != "A" and old in before:
                found.edits.append((before[old].representation_id, now.representation_id))
            found.renames += renamed
            origin = was_at.get(now.document_id)
            if renamed and origin != old:
                found.missed.append(f"{label}: {old} -> {new} (git: {int(status[1:])}% alike)")
            if status[0] == "M" and old in before and origin != old:
                found.broken.append(f"{label}: {new}")
            if origin not in (None, old):
                found.merges.append(f"{label}: {origin} -> {new} ({now.evidence})")
            elif origin is None and now.document_id in self._last_paths:
                found.restores.append(f"{label}: {self._last_paths[now.document_id]} -> {new} ({now.evidence})")

    def differences_from_a_fresh_build(self) -> list[str]:
        fresh = self._project("fresh")
        fresh.configure(uri=str(self.project.docs))
        if self.options.reuse_vectors and not self.options.identity_only:
            shutil.copytree(*(project.run().store.embeddings.uri for project in (self.project, fresh)))
        self._sync(fresh, "the fresh build")
        replayed, built = (self._texts(project) for project in (self.project, fresh))
        if not built:
            return ["the fresh build is empty"]
        return sorted(path for path in replayed.keys() | built.keys() if replayed.get(path) != built.get(path))

    def _texts(self, project: Project) -> dict[str, list[str]]:
        texts = defaultdict(list)
        if self.options.identity_only:
            chunks = chunks_of(project)
            return {path: [c[2] for c in chunks[file.representation_id]] for path, file in files_of(project).items()}
        for row in project.rows():
            texts[row.path].append(row.text)
        return texts

    def chunk_retention(self) -> tuple[int, int]:
        """Of edited files' chunks whose text and headings stayed: how many kept their id, and how many there are."""
        chunks, kept, unchanged = chunks_of(self.project), 0, 0
        for old, new in self.found.edits:
            if old != new:
                before, after = chunks[old], chunks[new]
                unchanged += (Counter(c[1:] for c in before) & Counter(c[1:] for c in after)).total()
                kept += len(set(before) & set(after))
        return kept, unchanged


def files_of(project: Project) -> dict[str, File]:
    run = project.run()
    representation = pl.col("version").str.json_path_match("$.representation_id")
    rows = Registry.newest(run.store, "main", run.now).objects(AT_SOURCE)
    columns = rows.select("path", "document_id", representation, "evidence").collect()
    return {path: File(*rest) for path, *rest in columns.iter_rows()}


def chunks_of(project: Project) -> dict[str | None, list[tuple[str, str, str]]]:
    """The id, headings and text of each chunk, by representation."""
    store, grouped = project.run().store, defaultdict(list)
    rows = store.chunks[store.place_of("docs")].scan().sort("ordinal")
    columns = rows.select("representation_id", "chunk_id", pl.col("heading_path").list.join("\n"), "text")
    for representation, *chunk in columns.collect().iter_rows():
        grouped[representation].append(tuple(chunk))
    return grouped


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "none to judge"


def measure(bundle: Path, options: argparse.Namespace) -> tuple[dict[str, object], dict[str, list[str]]]:
    with tempfile.TemporaryDirectory() as scratch:
        replay, started = Replay(bundle, Path(scratch, bundle.stem), options), time.monotonic()
        replay.replay()
        seconds, found = time.monotonic() - started, replay.found
        different = replay.differences_from_a_fresh_build()
        lists = {
            "Paths that differ from a fresh build": different,
            "Renames missed": found.missed,
            "Merges that git does not make": found.merges,
            "Edited files that lost their id": found.broken,
            "Deleted documents restored": found.restores,
            "Changes held (deletions are then approved)": found.held,
            **({} if options.identity_only else {"Releases blocked by a gate": found.blocked}),
        }
        figures = {
            "Commits": found.commits,
            "Git's renames that keep their `document_id`": share(found.renames - len(found.missed), found.renames),
            "Unchanged chunks of edited files that keep their id": share(*replay.chunk_retention()),
            **{name: len(cases) for name, cases in lists.items()},
            "Replay, seconds": round(seconds),
        }
        return figures, lists


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks history", description=__doc__)
    parser.add_argument("data", type=Path, help="a git bundle, or a folder with bundles in it or in its `history`")
    parser.add_argument("--commits", type=int, help="stop after this many commits beyond the first")
    parser.add_argument("--identity-only", action="store_true", help="stop at chunks: no embedding, index or gate")
    parser.add_argument("--model", help="the embedding model, in place of the default")
    parser.add_argument("--reuse-vectors", action="store_true", help="give the fresh build the replay's vectors")
    options = parser.parse_args()
    if options.model and Path(options.model).is_dir():
        options.model = str(Path(options.model).resolve())
    data = options.data
    bundles = [data] if data.is_file() else sorted([*data.glob("*.bundle"), *data.glob("history/*.bundle")])
    if not bundles:
        parser.error(f"there is no git bundle in {data}")
    results = {bundle.stem: measure(bundle.resolve(), options) for bundle in bundles}
    print("| | " + " | ".join(results) + " |\n" + "|---" * (len(results) + 1) + "|")
    for name in next(iter(results.values()))[0]:
        print(f"| {name} | " + " | ".join(str(figures[name]) for figures, _ in results.values()) + " |")
    for history, (_, lists) in results.items():
        for name, cases in lists.items():
            if cases:
                print(f"\n{name} in {history}:\n\n" + "\n".join(f"- {case}" for case in cases))


if __name__ == "__main__":
    main()
