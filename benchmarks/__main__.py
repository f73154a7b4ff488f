"""Runs the benchmark that the first argument names, or the encoder's, which needs no data."""

import pkgutil
import runpy
import sys
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
name = sys.argv.pop(1) if len(sys.argv) > 1 else "encoder"
if name not in names:
    sys.exit(f"Unknown benchmark {name!r}. There are: {', '.join(names)}.")
runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
