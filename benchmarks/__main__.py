"""`python -m benchmarks [NAME ...]` prints the figures of docs/performance.md."""

import importlib
import sys

import numpy as np

ALL = [
    "peers",
    "cycle",
    "startup",
    "uploads",
    "responsiveness",
    "ethercat",
    "remote",
    "stream",
    "paths",
    "teleop",
    "teleop_loss",
    "recorder",
    "console",
]

for name in sys.argv[1:] or ALL:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{name:54}", *(f"{title:>10}" for title in getattr(module, "COLUMNS", ())))
    for figure, values in module.measure().items():
        print(f"  {figure:52}", *(f"{value:10.3f}" for value in np.atleast_1d(values)), flush=True)
