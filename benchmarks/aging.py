"""Whether a store slows down with age: one after many small releases, beside its twin after one, timed in turns."""

import time
from itertools import cycle, islice
from statistics import median

from benchmarks import _stand_in
from benchmarks._large import STAND_IN, arguments, edit, heading, pages_to_edit, project, row, timed, work_folder
from benchmarks.latency import CALLER, pages_of, questions
from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.defs.sync import sync
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

_TURNS = 7


def age(folder, releases):
    """Each release is a whole sync, through Dagster and the gates."""
    store = Store(load_settings(folder / "knowledge.toml"))
    missing = releases - store.generations["main"].count()
    for page in islice(cycle(pages_to_edit(folder)), max(missing, 0)):
        edit(page)
        outcome = sync(Run(store), ["main"]).collections["main"]
        assert outcome.published, outcome


def main():
    parser = arguments(__doc__, [10_000])
    parser.add_argument("--releases", type=int, default=1000)
    options = parser.parse_args()
    with work_folder(options) as work:
        folders = [project(options.data, work / name, options.chunks[0])[0] for name in ("young", "old")]
        _stand_in.install()
        age(folders[1], options.releases)
        asked = questions(pages_of(options.data), 400)

        def edited(folder, turn):
            edit(pages_to_edit(folder)[turn])
            return timed([*STAND_IN, "sync"], folder).seconds

        def searches(folder, turn):
            base = KnowledgeBase.open(folder / "knowledge.toml")
            base.search("warm", CALLER)
            started = time.perf_counter()
            for query in (own := asked[turn::_TURNS]):
                base.search(query, CALLER)
            return (time.perf_counter() - started) / len(own)

        works = {
            "`kp sync`, an edit": edited,
            "`kp sync`, no change": lambda folder, turn: timed([*STAND_IN, "sync"], folder).seconds,
            "`kp search`": lambda folder, turn: timed([*STAND_IN, "search", asked[turn]], folder).seconds,
            "A search from Python": searches,
        }
        heading("Work", "Young, ms", f"After {options.releases:,} releases", "Change")
        for name, measure in works.items():
            turns = [[measure(folder, turn) for folder in folders] for turn in range(_TURNS)]
            young, old = (1000 * median(own) for own in zip(*turns, strict=True))
            row(name, f"{young:,.1f}", f"{old:,.1f}", f"{old / young - 1:+.0%}")


if __name__ == "__main__":
    main()
