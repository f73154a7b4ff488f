"""Public retrieval sets as folders of Markdown files, with questions and the paths that answer them."""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

KP = str(Path(sys.executable).with_name("kp"))
CONFIG = """[collections.{name}]

[sources.docs]
collection = "{name}"
uri = "docs"
allow = ["everyone"]
"""


class Question(NamedTuple):
    text: str
    relevant: frozenset[str]


class RetrievalSet(NamedTuple):
    files: dict[str, str]  # by path
    questions: list[Question]


def _page(title: str, text: str) -> str:
    return f"# {title}\n\n{text.strip()}\n"


def _lines(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _labelled(name: str, data: Path) -> RetrievalSet:
    folder = data / "retrieval" / name
    # A path is searchable, so the letter keeps an id from matching a number in a question.
    files = {f"d{row['id']}.md": _page(row["title"], row["text"]) for row in _lines(folder / "corpus.jsonl")}
    relevant = defaultdict(set)
    for line in (folder / "qrels.tsv").read_text().splitlines()[1:]:
        question, document, grade = line.split("\t")
        if int(grade):
            relevant[question].add(f"d{document}.md")
    asked = _lines(folder / "queries.jsonl")
    return RetrievalSet(files, [Question(row["text"], frozenset(relevant[row["id"]])) for row in asked])


def _korquad(data: Path) -> RetrievalSet:
    paths: dict[str, str] = {}
    files, questions = {}, []
    for article in json.loads((data / "retrieval/korquad/KorQuAD_v1.0_dev.json").read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            path = paths.setdefault(paragraph["context"], f"d{len(paths)}.md")
            files.setdefault(path, _page(article["title"].replace("_", " "), paragraph["context"]))
            questions += [Question(asked["question"], frozenset([path])) for asked in paragraph["qas"]]
    return RetrievalSet(files, questions)


def _es_toolkit(asked_in: str, written_in: str, data: Path) -> RetrievalSet:
    """A question is the opening sentence of a reference page in the other language."""
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "-q", str(data / "history/es-toolkit-docs.bundle"), clone], check=True)
        roots = {"en": Path(clone, "docs/reference"), "ko": Path(clone, "docs/ko/reference")}
        pages = {
            language: {page.relative_to(root).as_posix(): page.read_text("utf-8") for page in root.rglob("*.md")}
            for language, root in roots.items()
        }
    answers = defaultdict(set)
    for path in sorted(pages["en"].keys() & pages["ko"].keys()):
        if opening := re.search(r"^[^#:`\s].*|^`[^`].*", pages[asked_in][path], re.MULTILINE):
            answers[re.sub(r"\[(.*?)\]\(.*?\)", r"\1", opening[0])].add(path)
    return RetrievalSet(pages[written_in], [Question(text, frozenset(paths)) for text, paths in answers.items()])


def _es_toolkit_mixed(data: Path) -> RetrievalSet:
    """Every other page is in Korean, and each is asked for in the language that it is not in.

    A question that another page has word for word is left out, since that page answers it as well.
    """
    halves = _es_toolkit("ko", "en", data), _es_toolkit("en", "ko", data)
    paths, files, questions = sorted(halves[0].files.keys() & halves[1].files.keys()), {}, []
    for own, half in zip((set(paths[::2]), set(paths[1::2])), halves, strict=True):
        files |= {path: half.files[path] for path in sorted(own)}
        questions += [question for question in half.questions if question.relevant <= own]
    everything = "\n".join(files.values())
    return RetrievalSet(files, [question for question in questions if question.text not in everything])


SETS: dict[str, Callable[[Path], RetrievalSet]] = {
    "xquad": partial(_labelled, "xquad-en"),
    "korquad": _korquad,
    "ko-on-en": partial(_es_toolkit, "ko", "en"),
    "en-on-ko": partial(_es_toolkit, "en", "ko"),
    "mixed": _es_toolkit_mixed,
    "scifact": partial(_labelled, "scifact"),
}


def synced_project(folder: Path, name: str, files: dict[str, str], top: str = "") -> Path:
    """Writes the files and runs `kp sync`. A folder from an earlier run keeps its vectors. Gives the configuration."""
    for path, text in files.items():
        file = folder / "docs" / path
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
    (config := folder / "knowledge.toml").write_text(top + CONFIG.format(name=name))
    subprocess.run([KP, "sync", "--config", str(config)], check=True, stdout=sys.stderr)
    return config
