"""Runs the benchmark that the first argument names. Without a name: retrieval quality, and then the peers."""

import os
import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

_NEEDED = (
    "retrieval/scifact",
    "retrieval/xquad-en",
    "retrieval/korquad",
    "history/opensearch-docs.bundle",
    "history/es-toolkit-docs.bundle",
)

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
given = sys.argv[1:]
if given and given[0] in names:
    runpy.run_module(f"benchmarks.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
    sys.exit()
data = given[0] if given else os.environ.get("KP_BENCH_DATA")
if not data or len(given) > 1 or not Path(data).is_dir():
    sys.exit(
        (f"{data!r} is neither a benchmark nor a folder alone.\n" if data else "")
        + "The quality and peers tables need the public data sets that docs/benchmarks.md lists:\n"
        "  make bench ARGS=DATA_FOLDER, or set KP_BENCH_DATA\n"
        f'For one benchmark: make bench ARGS="NAME --help". There are: {", ".join(names)}. encoder needs no data.'
    )
if missing := [name for name in _NEEDED if not Path(data, name).exists()]:
    sys.exit(f"{data} lacks {', '.join(missing)}. docs/benchmarks.md says where they come from.")
statuses = []
for name in ("quality", "peers"):
    print(f"\n## {name}\n", flush=True)
    statuses.append(subprocess.run([sys.executable, "-m", "benchmarks", name, data], check=False).returncode)
sys.exit(any(statuses))
