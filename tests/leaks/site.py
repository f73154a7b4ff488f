"""The folders and machines of one run, reached as an operator and an application would reach them."""

import io
import json
import shutil
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from unittest.mock import patch

import typer

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.cli import main
from knowledge_pipeline.cli.app import app
from tests.leaks.model import RULES, SOURCES
from tests.project import PlainJobs

FORBIDDEN = "embargoed"
_SUITE = {"type": "expect_column_values_to_not_match_regex", "kwargs": {"column": "text", "regex": FORBIDDEN}}


@contextmanager
def in_this_process():
    """Leaves out what `kp` does to a process of its own, and what only costs time."""
    command = cache(lambda: typer.main.get_command(app))
    with ExitStack() as stack:
        stack.enter_context(patch("os.nice"))
        stack.enter_context(patch("knowledge_pipeline.cli.app.end_soon_after_ctrl_c"))
        stack.enter_context(patch("knowledge_pipeline.cli.app.app", lambda **options: command()(**options)))
        stack.enter_context(patch("knowledge_pipeline.defs.in_process.Jobs", PlainJobs))
        yield


class Machine:
    """A project folder, and a reader that stays open through all that happens."""

    def __init__(self, folder, top):
        folder.mkdir(parents=True, exist_ok=True)
        self.name, self.config = folder.name, folder / "knowledge.toml"
        self.behind = True  # whether it has yet to sync what another machine did
        (folder / "suite.json").write_text(json.dumps({"expectations": [_SUITE]}))
        tables = [("", top), ("[collections.main.gates]", {"expectations": "suite.json"})]
        for source, allow in SOURCES.items():
            tables.append((f"[sources.{source}]", {"collection": "main", "uri": f"../{source}", "allow": allow}))
        for path, rule in RULES.items():
            source, _, inside = path.partition("/")
            tables.append((f"[[sources.{source}.rules]]", {"match": f"{inside}/**", **rule}))
        lines = (line for head, keys in tables for line in (head, *(f"{k} = {json.dumps(keys[k])}" for k in keys)))
        self.config.write_text("\n".join(lines))
        self.reader = KnowledgeBase.open(self.config)

    def kp(self, *arguments):
        """Returns the exit status, and all that was printed."""
        output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        line = ["kp", *arguments, "--config", str(self.config)]
        with patch("sys.argv", line), redirect_stdout(output), redirect_stderr(output):
            status = main._run()  # `main` would end the process
        return status, output.buffer.getvalue().decode()


class Site:
    """Source folders, and one or two machines that read them into one store."""

    def __init__(self, root, top, *, machines=1, alias=None):
        self.root = root
        self.alias = alias  # on OpenSearch: a function from a query and principals to an application's own hits
        self.machines = [Machine(root / name, top) for name in ("first", "second")[:machines]]
        self.at = self.machines[0]  # where the operator works

    def kp(self, *arguments):
        for machine in self.machines:
            machine.behind = machine is not self.at
        return self.at.kp(*arguments)

    def write(self, files):
        """Makes the sources hold these files, and touches none that is already right."""
        for source in SOURCES:
            folder = self.root / source
            wanted = {self.root / name: content for name, content in files.items() if name.startswith(f"{source}/")}
            found = {path: path.read_text() for path in folder.rglob("*") if path.is_file()}
            if found != wanted and folder.is_symlink():
                shared = folder.readlink()
                folder.unlink()
                shutil.copytree(shared, folder)
            for path in found.keys() - wanted.keys():
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()
            for path, content in wanted.items() - found.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content)


def copy_site(root, to):
    """A source is shared until it changes. Its copy would have new file dates, and a sync would read it all again."""
    shutil.copytree(root / "first", to / "first")
    for source in SOURCES:
        (to / source).symlink_to((root / source).resolve())
    return to
