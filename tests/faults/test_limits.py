"""Input just past each stated limit, at its real value, under a cap on memory and time.

Those of the server are in tests/server/test_reading.py, and a parser's time and memory in test_parse_stage.py.
"""

import resource
import struct
import zlib

import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.sources.inbox import submit
from tests.faults.processes import kp
from tests.stages.documents import pdf, zipped


def unpacks_to(size):
    data = zipped({"word/document.xml": "x"})
    at = data.rindex(b"PK\x01\x02") + 24  # the size that the archive's directory declares
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


def png(side):
    parts = [
        (b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)),
        (b"IDAT", zlib.compress(b"")),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body)) for kind, body in parts
    )


def test_files_past_each_limit_are_set_aside_by_that_limit_and_the_rest_is_released(local, corpus):
    """A worker that ran out of its 512 MB or its time would give another reason."""
    files = {
        "pages.pdf": (pdf(*[""] * 10_001), "10,000 pages"),
        "bomb.docx": (unpacks_to(1025 << 20), "1,024 MB when unpacked"),
        "parts.xlsx": (zipped(dict.fromkeys(map(str, range(20_001)), "")), "20,000 parts"),
        "cells.csv": (("1," * 999 + "1\n") * 3001, "3,000,000 cells"),
        "pixels.png": (png(12_248), "150 megapixels"),
        "deep.html": ("<div>" * 2100 + "x", "2,000 levels"),
        "deep.md": (">" * 101 + " x", "100 levels"),
        "deep.eml": ("Content-Type: message/rfc822\n\n" * 11 + "Subject: x\n\ny", "10 levels"),
        "described.md": ("Its sidecar is too large.", "larger than 1 MB"),
    }
    for name, (content, _) in files.items():
        local.write(name, content)
    local.sidecar("described.md", title="x" * (1 << 20))
    with (local.docs / "huge.txt").open("wb") as sparse:
        sparse.truncate(100 << 30)
    local.configure(more="[parsing]\nmax_memory_mb = 512\n[collections.main.gates]\nquarantine_count = 20")
    kp(local, "sync", limits={resource.RLIMIT_DATA: 8 << 30, resource.RLIMIT_CPU: 60})
    status = local.status()
    reasons = {finding.path: finding.reason for finding in status.quarantined}
    assert {name: reasons[name] for name, (_, cause) in files.items() if cause not in reasons[name]} == {}
    assert ["200 MB" in reason for reason in status.sources["docs"].excluded] == [True]
    assert status.documents == len(corpus.texts)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"query": "a" * 10_001}, "10,000 characters"),
        ({"k": 1001}, "between 1 and 1000"),
        ({"neighbours": 11}, "between 0 and 10"),
        ({"paths": [str(n) for n in range(10_001)]}, "10,000 values"),
        ({"tags": [str(n) for n in range(101)]}, "at most 100"),
        ({"fields": {f"f{n}": 1 for n in range(101)}}, "at most 100"),
    ],
)
def test_a_search_past_a_limit_is_refused_before_anything_is_read(local, options, cause):
    with pytest.raises(UsageError, match=cause):
        local.open().search(**{"query": "notes", **options})  # there is no release that it could read


def test_an_event_with_a_name_past_the_limit_is_refused(local):
    local.configure(uri="inbox:events")
    with pytest.raises(UsageError, match="2048 characters"):
        submit(
            local.run().store,
            "docs",
            [{"specversion": "1.0", "id": "1", "source": "a", "type": "delete", "sequence": 1, "subject": "a" * 2049}],
        )
