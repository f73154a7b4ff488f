"""Whether cost follows the change: the first build, and then a one-paragraph edit, at several sizes.

Each is a whole `kp sync` process. Documents get stand-in vectors; the edit's chunk is also really encoded.
"""

import json
import time
from statistics import median

from benchmarks._large import STAND_IN, arguments, edit, heading, pages_to_edit, project, row, timed, work_folder
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.sources.select import open_source
from knowledge_pipeline.sources.sorting import sort_out
from knowledge_pipeline.store.catalog import Store

_EDITS = 5


def files_of(folder):
    """The size of each file in the store. Hard links count once."""
    stats = (file.stat() for file in (folder / ".knowledge").rglob("*") if file.is_file())
    return {(stat.st_ino, stat.st_mtime_ns): stat.st_size for stat in stats}


def listing_seconds(folder):
    store = Store(load_settings(folder / "knowledge.toml"))
    started = time.perf_counter()
    list(sort_out(open_source(store, "docs").list().objects, store.settings.sources["docs"], 1000))
    return time.perf_counter() - started


def main():
    options = arguments(__doc__, [10_000, 100_000, 1_000_000]).parse_args()
    columns = ("First build, s", "CPU s", "Memory, MB", "Store, MB", "Edit, s", "Of which listing", "Written, KB")
    heading("Chunks", "Files", *columns)
    with work_folder(options) as work:
        for chunks in options.chunks:
            folder, first = project(options.data, work, chunks)
            timed([*STAND_IN, "sync"], folder)
            seconds, written, before = [], [], files_of(folder)
            size = sum(before.values())
            for page in pages_to_edit(folder)[:_EDITS]:
                edit(page)
                done = timed([*STAND_IN, "sync", "--json"], folder)
                assert json.loads(done.output)["collections"]["main"]["published"], done.output
                seconds.append(done.seconds)
                after = files_of(folder)
                written.append(sum(after[file] for file in after.keys() - before.keys()))
                before = after
            built = json.loads(first.output)["status"]["main"]
            row(
                f"{built['chunks']:,}",
                f"{built['documents']:,}",
                *(f"{value:,.0f}" for value in (first.seconds, first.cpu_seconds, first.peak_mb, size / 2**20)),
                f"{median(seconds):.2f}",
                f"{min(listing_seconds(folder) for _ in range(3)):.2f}",
                f"{median(written) / 1024:,.0f}",
            )


if __name__ == "__main__":
    main()
