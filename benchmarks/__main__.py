"""`python -m benchmarks [NAME ...]` prints the figures of docs/performance.md."""

import importlib
import sys

ALL = [
    "cycle",
    "startup",
    "uploads",
    "responsiveness",
    "ethercat",
    "remote",
    "stream",
    "recorder",
    "console",
]

for name in sys.argv[1:] or ALL:
    print(f"\n{name}")
    for figure, value in importlib.import_module(f"benchmarks.{name}").measure().items():
        print(f"  {figure:52} {value:10.3f}", flush=True)
