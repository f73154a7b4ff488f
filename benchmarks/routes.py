"""Every route of `kp serve`, at a small and a large size: its first call, and the median of the next five.

The projects are those of the scale benchmark, with one page edited, and one PDF and an inbox added to a copy.
"""

import secrets
import shutil
import statistics
import time
from collections import defaultdict

import httpx

from benchmarks._large import STAND_IN, arguments, edit, heading, pages_to_edit, project, row, timed, work_folder
from benchmarks.serving import server
from knowledge_pipeline.model.clock import utc_now

MAIN = "/v1/collections/main"
EVENT = {"specversion": "1.0", "id": "1", "source": "cms", "type": "upsert", "subject": "news.md", "sequence": 1}
MAIL = '[sources.mail]\ncollection = "main"\nuri = "inbox:inbox"\nallow = ["everyone"]\n'


def prepare(data, folder):
    """Gives a word of the page that has two versions."""
    (folder / "inbox").mkdir(exist_ok=True)
    (config := folder / "knowledge.toml").write_text(f"{config.read_text()}\n{MAIL}")
    shutil.copy(data / "files/docling/pdf/multi_page.pdf", folder / "docs/paper.pdf")
    word = edit(pages_to_edit(folder)[0])
    timed([*STAND_IN, "sync"], folder)
    return word


def calls(client, word):
    """Each is a name, an address, and the body to post, if any."""

    def best(**asked):
        return client.post(f"{MAIN}/search", json=asked).raise_for_status().json()["hits"][0]

    for path in ("/", "/page/style.css", "/openapi.json", "/health", "/ready", "/metrics", "/v1/me"):
        yield path, path, None
    yield "search", f"{MAIN}/search", {"query": "restore a snapshot"}
    page, paper = best(query=word, mode="keyword"), best(query="history", paths=["paper.pdf"])["citation"]
    yield "citation", f"{MAIN}/citations/{page['citation']['id']}", None
    yield "cited PDF page", f"{MAIN}/citations/{paper['id']}/pages/{paper['places'][0]['page']}", None
    yield "document", (document := f"{MAIN}/documents/{page['document_id']}"), None
    *_, old, new = (version["document_version_id"] for version in client.get(document).json()["versions"])
    yield "diff", f"{document}/diff?from={old}&to={new}", None
    for name in ("status", "releases"):
        yield name, f"{MAIN}/{name}", None
    yield "events", "/v1/sources/mail/events", EVENT | {"data": {"text": "The canteen opens at seven."}}
    yield "search, `as_of`", f"{MAIN}/search", {"query": "restore a snapshot", "as_of": utc_now().isoformat()}


def timings(folder, word):
    key = secrets.token_hex(16)
    options = {"headers": {"Authorization": f"Bearer {key}"}, "timeout": 600, "trust_env": False}
    with (
        server(folder / "knowledge.toml", key, 'events = ["mail"]\n') as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client,
    ):
        client.get("/health").raise_for_status()  # answered once the server has started
        for name, address, body in calls(client, word):
            taken = []
            for _ in range(6):
                started = time.perf_counter()
                client.request("POST" if body else "GET", address, json=body).raise_for_status()
                taken.append((time.perf_counter() - started) * 1000)
            yield name, f"{taken[0]:,.0f}", f"{statistics.median(taken[1:]):,.0f}"


def main():
    options, cells = arguments(__doc__, [10_000, 100_000]).parse_args(), defaultdict(list)
    with work_folder(options) as work:
        for chunks in options.chunks:
            copy = shutil.copytree(project(options.data, work, chunks)[0], work / f"routes-{secrets.token_hex(4)}")
            try:
                for name, *own in timings(copy, prepare(options.data, copy)):
                    cells[name] += own
            finally:
                shutil.rmtree(copy)
    heading("Route", *(f"{chunks:,} chunks, {which}, ms" for chunks in options.chunks for which in ("first", "then")))
    for name, own in cells.items():
        row(name, *own)


if __name__ == "__main__":
    main()
